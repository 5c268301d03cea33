// HTP miscomputes a quantized Clip, so each bound that the encoding does not already keep becomes a Max or a Min with
// the quantized bound. A Relu that keeps its encoding is right, and stays. Exact, since quantizing keeps order.
#include <optional>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/fence.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

using ops::Bounds;

bool needs_min(const Bounds& bounds, const Encoding& encoding) {
  return encoding.quantize(bounds.min) > encoding.min();
}
bool needs_max(const Bounds& bounds, const Encoding& encoding) {
  return encoding.quantize(bounds.max) < encoding.max();
}

ValueId add_bounds(Patch& patch, ValueId x, const Bounds& bounds, const Encoding& encoding) {
  if (bounds == Bounds::relu() && patch.type(x).encoding == encoding)
    return patch.add(ops::Clamp{bounds}, {x}, encoding);
  if (needs_min(bounds, encoding) || !needs_max(bounds, encoding))
    x = add_binary(patch, Kind::kMax, x, add_scalar(patch, bounds.min, encoding), encoding);
  if (needs_max(bounds, encoding))
    x = add_binary(patch, Kind::kMin, x, add_scalar(patch, bounds.max, encoding), encoding);
  return x;
}

RewriteResult split_from_weighted(const Graph& graph, const Node& node, const Encoding& encoding) {
  const Bounds bounds = ops::fused_clamp(node.op);
  if (!needs_min(bounds, encoding) && !needs_max(bounds, encoding)) return kNoMatch;
  Bounds kept;
  if (!needs_min(bounds, encoding)) kept.min = bounds.min;
  if (!needs_max(bounds, encoding)) kept.max = bounds.max;
  Patch patch(graph, node);
  const ValueId unclamped = patch.add(ops::with_clamp(node.op, kept), node.inputs, encoding);
  return patch.replace(node.output(), add_bounds(patch, unclamped, bounds, encoding))
      .say("the clamp of a quantized {} is an op of its own", node.op.label());
}

RewriteResult rewrite_clip_as_max_and_min(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  if (!encoding || !encoding->is_movable()) return kNoMatch;
  if (ops::is_weighted(node.op)) return split_from_weighted(graph, node, *encoding);
  const auto* clamp = node.op.get_if<ops::Clamp>();
  if (clamp == nullptr || (clamp->bounds == Bounds::relu() && graph.encoding(node.input()) == encoding))
    return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), add_bounds(patch, node.input(), clamp->bounds, *encoding))
      .say("a quantized {} became a Max or a Min for each bound", node.op.label());
}

// A node that does nothing but clamp its input.
struct Clamping {
  ValueId input;
  Bounds bounds;
};

std::optional<Clamping> as_clamping(const Graph& graph, const Node& node) {
  if (const auto* clamp = node.op.get_if<ops::Clamp>()) return Clamping{node.input(), clamp->bounds};
  const bool is_max = is_binary(&node, Kind::kMax);
  if (!is_max && !is_binary(&node, Kind::kMin)) return std::nullopt;
  for (const size_t slot : {1, 0}) {
    const Tensor* bound = graph.constant(node.input(slot));
    if (bound == nullptr || bound->type.rank() > 0 || bound->type.encoding != graph.encoding(node.output())) continue;
    const float value = bound->to_floats()[0];
    return Clamping{node.input(1 - slot), is_max ? Bounds{.min = value} : Bounds{.max = value}};
  }
  return std::nullopt;
}

RewriteResult undo_clip_as_max_and_min(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  const std::optional<Clamping> clamping = encoding && encoding->is_movable() ? as_clamping(graph, node) : std::nullopt;
  if (!encoding || !clamping) return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(clamping->input);
  if (!from) return kNoMatch;
  // A fence is left for remove_fence() to drop, unless it does the work of a Relu.
  if (is_fence(graph, node) && (clamping->bounds != Bounds::relu() || real_range(*from).min == 0)) return kNoMatch;

  const Node* producer = graph.producer(clamping->input);
  if (producer != nullptr && from == encoding && graph.sole_reader(clamping->input) != nullptr &&
      producer->cpu_reason == node.cpu_reason) {
    Patch patch(graph, *producer);
    patch.credit(node);
    if (ops::is_weighted(producer->op)) {
      const Op fused = ops::with_clamp(producer->op, ops::fused_clamp(producer->op).then(clamping->bounds));
      return patch.rebuild(node, fused, producer->inputs);
    }
    if (const auto* earlier = producer->op.get_if<ops::Clamp>())
      return patch.rebuild(node, ops::Clamp{earlier->bounds.then(clamping->bounds)}, producer->inputs);
  }
  if (node.op.is<ops::Clamp>()) return kNoMatch;
  return Patch(graph, node).rebuild(node, ops::Clamp{clamping->bounds}, {clamping->input});
}

}  // namespace

const Workaround& clip_as_max_and_min() {
  static constexpr Workaround kWorkaround{.name = "clip-as-max-and-min",
                                          .wheel = "2.7.0",
                                          .rewrite = rewrite_clip_as_max_and_min,
                                          .undo = undo_clip_as_max_and_min};
  return kWorkaround;
}

}  // namespace npuc::workarounds
