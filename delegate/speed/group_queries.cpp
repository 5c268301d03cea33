// Grouped-query attention is exported with each key head copied for the query heads that share it. The copies are the
// largest tensors of a decode step. Stacking the rows of those queries gives the same products without them:
//
//   [B, H, Q, D] x copies [B, H, D, L]   becomes   [B, H / n, n x Q, D] x [B, H / n, D, L], and a Reshape.
#include <algorithm>
#include <span>
#include <vector>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

// Exporters put a few views, a scale and a conversion between the copy and the product.
constexpr size_t kMostStepsToCopies = 12;

// A node on the path from the copies to the product, and the axis of its result along which the copies lie. A "run" is
// the consecutive indices of that axis that hold copies of one head.
struct CopyStep {
  const Node* node;
  int64_t axis;
  size_t slot = 0;  // The operand that holds the copies.
};

int64_t elements_after(const Shape& shape, int64_t axis) { return element_count(std::span(shape).subspan(axis + 1)); }

bool makes_copies(const Graph& graph, const Node& node, int64_t axis, int64_t run) {
  const Shape& result = graph.shape(node.output());
  if (node.op.is<ops::Expand>() || node.op.is<ops::Tile>())
    return padded_to_rank(graph.shape(node.input()), std::ssize(result))[axis] == 1;
  Ints sources;
  if (const auto* concat = node.op.get_if<ops::Concat>(); concat != nullptr && concat->axis == axis) {
    for (const ValueId input : node.inputs) sources.push_back(static_cast<int64_t>(index_of(input)));
  } else if (const auto* gather = node.op.get_if<ops::Gather>(); gather != nullptr && gather->axis == axis) {
    const Tensor* indices = graph.constant(node.input(1));
    if (indices != nullptr && indices->type.rank() == 1) sources = indices->to_integers();
  }
  if (std::ssize(sources) != result[axis]) return false;
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    if (sources[i] != sources[i - i % run]) return false;
  }
  return true;
}

// Sets the step's slot, and gives the axis of that operand along which the copies lie. Nothing if they do not come from
// one operand.
std::optional<int64_t> axis_before(const Graph& graph, CopyStep& step, int64_t run) {
  const Node& node = *step.node;
  const Shape& result = graph.shape(node.output());
  if (const auto* transpose = node.op.get_if<ops::Transpose>()) return transpose->permutation[step.axis];
  if (node.op.is<ops::Reshape>()) {
    const Shape& input = graph.shape(node.input());
    for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
      if (input[axis] % run == 0 && elements_after(input, axis) == elements_after(result, step.axis)) return axis;
    }
  }
  if (!node.op.is_elementwise()) return std::nullopt;
  const auto varies = [&](ValueId input) {
    return padded_to_rank(graph.shape(input), std::ssize(result))[step.axis] > 1;
  };
  if (std::ranges::count_if(node.inputs, varies) != 1) return std::nullopt;
  step.slot = std::ranges::find_if(node.inputs, varies) - node.inputs.begin();
  return step.axis - (std::ssize(result) - graph.type(node.input(step.slot)).rank());
}

// The steps from the value back to the node that makes the copies. Empty if there is no such node.
std::vector<CopyStep> trace_copies(const Graph& graph, ValueId value, int64_t axis, int64_t run) {
  std::vector<CopyStep> steps;
  while (steps.size() < kMostStepsToCopies) {
    const Node* node = npu_producer(graph, value);
    if (node == nullptr || node->inputs.empty() || !is_movable(graph.type(value))) break;
    steps.push_back({node, axis});
    if (makes_copies(graph, *node, axis, run)) return steps;
    const std::optional<int64_t> earlier = axis_before(graph, steps.back(), run);
    if (!earlier) break;
    value = node->input(steps.back().slot);
    axis = *earlier;
  }
  return {};
}

struct Copies {
  int64_t run;
  std::vector<CopyStep> steps;
};

std::optional<Copies> find_copies(const Graph& graph, const Node& node) {
  constexpr int64_t kLongestRun = 256;
  const auto* product = node.op.get_if<ops::MatMul>();
  if (product == nullptr || product->transpose_a) return std::nullopt;
  const TensorType& queries = graph.type(node.input(0));
  const TensorType& keys = graph.type(node.input(1));
  if (queries.rank() < 3 || keys.rank() != queries.rank() || !is_movable(queries)) return std::nullopt;
  const int64_t axis = queries.rank() - 3;
  const int64_t heads = queries.shape[axis];
  if (keys.shape[axis] != heads || !is_movable(graph.type(node.output()))) return std::nullopt;
  for (int64_t run = std::min(heads, kLongestRun); run > 1; --run) {
    if (heads % run != 0) continue;
    std::vector<CopyStep> steps = trace_copies(graph, node.input(1), axis, run);
    if (!steps.empty()) return Copies{run, std::move(steps)};
  }
  return std::nullopt;
}

// The result of the copying node with each head only once.
ValueId without_copies(Draft& draft, const CopyStep& step, int64_t run, const Shape& shape) {
  const Node& node = *step.node;
  const std::optional<Encoding>& encoding = draft.type(node.output()).encoding;
  if (node.op.is<ops::Concat>()) {
    std::vector<ValueId> parts;
    for (size_t i = 0; i < node.inputs.size(); i += run) parts.push_back(draft.convert(node.input(i), encoding));
    return draft.concat(parts, step.axis);
  }
  const ValueId x = draft.convert(node.input(), encoding);
  if (node.op.is<ops::Gather>()) {
    const Tensor& indices = *draft.graph().constant(node.input(1));
    const Ints all = indices.to_integers();
    Ints kept;
    for (size_t i = 0; i < all.size(); i += run) kept.push_back(all[i]);
    if (kept == identity_permutation(draft.shape(x)[step.axis])) return x;
    return draft.add(
        node.op, {x, draft.constant(Tensor::from_integers({indices.type.dtype, {std::ssize(kept)}}, kept))}, encoding);
  }
  if (draft.type(x).elements() == element_count(shape)) return draft.reshape(x, shape);
  if (node.op.is<ops::Expand>()) return draft.move(ops::Expand{shape}, x);
  ops::Tile tile = node.op.get<ops::Tile>();
  tile.repeats[step.axis] /= run;
  return draft.move(tile, x);
}

}  // namespace

bool has_copied_heads(const Graph& graph, const Node& product) { return find_copies(graph, product).has_value(); }

std::optional<Faster> group_queries(Draft& draft, const Node& node) {
  const std::optional<Copies> copies = find_copies(draft.graph(), node);
  if (!copies) return std::nullopt;

  ValueId keys{};
  for (auto step = copies->steps.rbegin(); step != copies->steps.rend(); ++step) {
    const TensorType& result = draft.type(step->node->output());
    Shape shape = result.shape;
    shape[step->axis] /= copies->run;
    if (step == copies->steps.rbegin()) {
      keys = without_copies(draft, *step, copies->run, shape);
    } else if (step->node->op.is<ops::Reshape>()) {
      keys = draft.convert(draft.reshape(keys, shape), result.encoding);
    } else {
      std::vector<ValueId> inputs = step->node->inputs;
      inputs[step->slot] = keys;
      keys = draft.redo(*step->node, step->node->op, std::move(inputs));
    }
  }

  Shape stacked = draft.shape(node.input(0));
  stacked.end()[-3] /= copies->run;
  stacked.end()[-2] *= copies->run;
  const TensorType& output = draft.type(node.output());
  const ValueId product = draft.add(node.op, {draft.reshape(node.input(0), stacked), keys}, output.encoding);
  return Faster{draft.reshape(product, output.shape),
                fmt::format("{} query heads share one head, in place of its copies", copies->run)};
}

}  // namespace npuc::speed
