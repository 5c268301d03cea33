// Removes an op whose output equals its input. Exact. Between two encodings it leaves a Convert, which remove-dq-q
// removes if it can.

#include <algorithm>

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/support/spelling.h"

namespace npuc::canonical {
namespace {

bool selects_in_order(const ops::Slice& slice) {
  for (size_t axis = 0; axis < slice.sizes.size(); ++axis) {
    if (slice.sizes[axis] > 1 && slice.steps[axis] != 1) return false;
  }
  return true;
}

// The operand that a Select always picks, if its condition is a constant that is the same everywhere.
std::optional<ValueId> chosen_branch(const Graph& graph, const Node& node) {
  const Tensor* condition = graph.constant(node.input(0));
  if (condition == nullptr || condition->type.elements() == 0) return std::nullopt;
  const std::span<const bool> values = condition->values<bool>();
  if (std::find(values.begin(), values.end(), !values[0]) != values.end()) return std::nullopt;
  return node.input(values[0] ? 1 : 2);
}

// The input that the output would equal, if their real types were the same.
std::optional<ValueId> copied_input(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  if (op.is<ops::Select>()) return chosen_branch(graph, node);
  if (op.is<ops::Concat>()) {
    const auto is_whole = [&](ValueId part) { return graph.shape(part) == graph.shape(node.output()); };
    const auto whole = std::find_if(node.inputs.begin(), node.inputs.end(), is_whole);
    return whole != node.inputs.end() ? std::optional(*whole) : std::nullopt;
  }
  bool copies =
      op.is<ops::Reshape>() || op.is<ops::Cast>() || op.is<ops::Expand>() || op.is<ops::Tile>() || op.is<ops::Pad>();
  if (const auto* transpose = op.get_if<ops::Transpose>()) copies = is_identity(transpose->permutation);
  if (const auto* slice = op.get_if<ops::Slice>()) copies = selects_in_order(*slice);
  if (const auto* clamp = op.get_if<ops::Clamp>()) copies = clamp->bounds.is_unbounded();
  if (const auto* reduce = op.get_if<ops::Reduce>()) copies = reduce->kind <= ops::Reduce::Kind::kProd;
  if (op.is<ops::Convert>()) copies = !graph.encoding(node.input()) && !graph.encoding(node.output());
  return copies ? std::optional(node.input()) : std::nullopt;
}

bool touches_an_edge(const Graph& graph, const Node& node, ValueId input) {
  const Node* quantize = graph.producer_if<ops::Convert>(input);
  if (graph.is_input(quantize != nullptr ? quantize->input() : input) || graph.is_output(node.output())) return true;
  const std::span<const Use> uses = graph.uses(node.output());
  return std::any_of(uses.begin(), uses.end(), [&](Use use) {
    const Node& reader = graph.node(use.node);
    return reader.op.is<ops::Convert>() && graph.is_output(reader.output());
  });
}

RewriteResult drop_empty_parts(const Graph& graph, const Node& concat) {
  std::vector<ValueId> parts = concat.inputs;
  std::erase_if(parts, [&](ValueId part) { return graph.type(part).elements() == 0; });
  if (parts.empty() || parts == concat.inputs) return kNoMatch;
  return Patch(graph, concat).rebuild(concat, concat.op, parts).say("dropped the empty inputs of Concat");
}

}  // namespace

RewriteResult remove_copy(const Graph& graph, const Node& node, bool keep_at_edges) {
  const std::optional<ValueId> input = copied_input(graph, node);
  if (!input) return node.op.is<ops::Concat>() ? drop_empty_parts(graph, node) : kNoMatch;
  const TensorType& wanted = graph.type(node.output());
  if (graph.type(*input).real() != wanted.real()) return kNoMatch;
  if (keep_at_edges && touches_an_edge(graph, node, *input))
    return decline("{} keeps it", spelled::on("keep_io_copies"));

  Patch patch(graph, node);
  const bool is_quantized = wanted.encoding || graph.encoding(*input);
  patch.replace(node.output(), is_quantized ? patch.add(ops::Convert{}, {*input}, wanted.encoding) : *input);
  return patch.say("removed a copy");
}

}  // namespace npuc::canonical
