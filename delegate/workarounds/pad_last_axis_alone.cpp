// On HTP, a Pad that grows the last axis only at its end leaves garbage, if it or a neighbour that the compiler merges
// it with changes another axis too. That end is padded alone, on a matrix between Reshapes. Exact.
#include <algorithm>
#include <utility>

#include "core/ir/ops/movement.h"
#include "core/rewrite/views.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

// Whether a Slice cuts off the leading padding of the last axis. Qualcomm's compiler merges a Slice into the Pad that
// it reads, which leaves a Pad that grows only the end.
bool loses_its_begin(const Graph& graph, const Node& node, const ops::Pad& pad) {
  return pad.begin.size() > 2 && std::ranges::any_of(graph.uses(node.output()), [&](Use use) {
           const auto* slice = graph.node(use.node).op.get_if<ops::Slice>();
           return slice != nullptr && slice->starts.back() >= pad.begin.back();
         });
}

RewriteResult rewrite_pad_last_axis_alone(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const auto* pad = node.op.get_if<ops::Pad>();
  if (pad == nullptr) return kNoMatch;
  const TensorType& output = graph.type(node.output());
  if (pad->mode != ops::Pad::Mode::kConstant || output.rank() < 2 || !moves_exactly(output)) return kNoMatch;
  if (pad->end.back() == 0 || graph.type(node.input()).elements() == 0) return kNoMatch;
  if (pad->begin.back() != 0 && !loses_its_begin(graph, node, *pad)) return kNoMatch;

  ops::Pad others = *pad;
  const int64_t added = std::exchange(others.end.back(), 0);
  const int64_t width = output.shape.back() - added;
  const bool pads_others = std::ranges::max(others.begin) > 0 || std::ranges::max(others.end) > 0;
  Patch patch(graph, node);
  ValueId x = node.input();
  if (output.rank() == 2) {  // A matrix gets its new rows as a vector, so that a Reshape separates the two Pads.
    if (!pads_others) return kNoMatch;
    x = patch.reshape(x, {graph.type(x).elements()});
    others = {{others.begin[0] * width}, {others.end[0] * width}, pad->mode, pad->value};
  }
  if (pads_others) x = patch.add(others, {x}, output.encoding);
  x = patch.reshape(x, {output.elements() / output.shape.back(), width});
  x = patch.add(ops::Pad{{0, 0}, {0, added}, pad->mode, pad->value}, {x}, output.encoding);
  return patch.replace(node.output(), patch.reshape(x, output.shape))
      .say("the end of the last axis is padded on a matrix");
}

RewriteResult undo_pad_last_axis_alone(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Reshape>() || !is_pure_view(graph, node)) return kNoMatch;
  const Node* last = graph.producer_if<ops::Pad>(node.input());
  const Node* first = last != nullptr ? pure_view_behind<ops::Reshape>(graph, last->input()) : nullptr;
  if (first == nullptr || graph.sole_reader(node.input()) == nullptr) return kNoMatch;
  const auto& on_matrix = last->op.get<ops::Pad>();
  Shape shape = graph.shape(first->input());
  if (on_matrix.mode != ops::Pad::Mode::kConstant || on_matrix.begin != Ints{0, 0} || on_matrix.end[0] != 0 ||
      shape.size() < 3 || shape.back() != graph.shape(last->input()).back())
    return kNoMatch;
  shape.back() += on_matrix.end[1];
  if (shape != graph.shape(node.output())) return kNoMatch;

  ops::Pad whole{Ints(shape.size(), 0), Ints(shape.size(), 0), on_matrix.mode, on_matrix.value};
  ValueId x = first->input();
  const Node* earlier = graph.sole_reader(x) != nullptr ? graph.producer_if<ops::Pad>(x) : nullptr;
  if (earlier != nullptr && graph.encoding(x) == graph.encoding(node.output())) {
    if (const auto& others = earlier->op.get<ops::Pad>(); others.mode == whole.mode && others.value == whole.value) {
      whole = others;
      x = earlier->input();
    }
  }
  whole.end.back() += on_matrix.end[1];
  return Patch(graph, *last).rebuild(node, whole, {x});
}

}  // namespace

const Workaround& pad_last_axis_alone() {
  static constexpr Workaround kWorkaround{.name = "pad-last-axis-alone",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_pad_last_axis_alone,
                                          .undo = undo_pad_last_axis_alone};
  return kWorkaround;
}

}  // namespace npuc::workarounds
