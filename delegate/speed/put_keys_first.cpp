// Swaps the operands of a decode step's q x transposed(K), in which a few queries meet many keys. As written, HTP
// transposes all of K, and packs it as a weight. For transposed(K x transposed(q)), it transposes and packs only the
// queries. The sums are the same.
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/views.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

constexpr int64_t kMostQueries = 8;
constexpr int64_t kLeastKeys = 128;

Ints last_two_swapped(int64_t rank) { return moving_axis(rank, rank - 1, rank - 2); }

// Finds the Transpose that moved the keys' last axis. `after` gets the scalings and conversions that follow it.
const Node* key_transpose(const Graph& graph, ValueId keys, std::vector<const Node*>& after) {
  for (const Node* node = npu_producer(graph, keys); node != nullptr; node = npu_producer(graph, node->input())) {
    if (graph.sole_reader(node->output()) == nullptr) break;
    if (const auto* transpose = node->op.get_if<ops::Transpose>())
      return transpose->permutation.end()[-2] + 1 == std::ssize(transpose->permutation) && is_pure_view(graph, *node)
                 ? node
                 : nullptr;
    const auto is_scalar = [&](ValueId input) { return graph.type(input).elements() == 1; };
    if (!node->op.is_elementwise() || !std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_scalar) ||
        graph.shape(node->input()) != graph.shape(node->output()) || !is_movable(graph.type(node->input())))
      break;
    after.insert(after.begin(), node);
  }
  return nullptr;
}

bool has_few_queries(const Graph& graph, const Node& node) {
  const auto* product = node.op.get_if<ops::MatMul>();
  if (product == nullptr || product->transpose_a) return false;
  for (const ValueId value : {node.input(0), node.input(1), node.output()}) {
    if (graph.constant(value) != nullptr || !is_movable(graph.type(value))) return false;
    if (graph.type(value).rank() != graph.type(node.output()).rank()) return false;
  }
  const Shape& scores = graph.shape(node.output());
  std::vector<const Node*> after;
  return scores.end()[-2] <= kMostQueries && scores.back() >= kLeastKeys &&
         (product->transpose_b || key_transpose(graph, node.input(1), after) != nullptr);
}

bool is_wide(const std::optional<Encoding>& encoding) { return encoding && encoding->bits == 16; }

}  // namespace

std::optional<Faster> put_keys_first(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  if (!has_few_queries(graph, node)) return std::nullopt;
  const std::optional<Encoding>& query_encoding = graph.encoding(node.input(0));
  const std::optional<Encoding>& key_encoding = graph.encoding(node.input(1));
  if (is_wide(query_encoding) && !(query_encoding->is_symmetric() && is_wide(key_encoding))) return std::nullopt;

  const Ints swap = last_two_swapped(graph.type(node.output()).rank());
  ValueId keys = node.input(1);
  if (!node.op.get<ops::MatMul>().transpose_b) {
    std::vector<const Node*> after;
    keys = draft.transpose(key_transpose(graph, keys, after)->output(), swap);
    for (const Node* step : after) {
      std::vector<ValueId> inputs = step->inputs;
      inputs[0] = keys;
      keys = draft.redo(*step, step->op, std::move(inputs));
    }
  }
  // The keys become uint16, since only a second operand may be int16.
  if (draft.type(keys).dtype == DataType::kInt16) {
    const Node* convert = graph.producer_if<ops::Convert>(keys);
    if (convert != nullptr && graph.encoding(convert->input())) keys = convert->input();
    keys = draft.convert(keys, Encoding::per_tensor(DataType::kUInt16, key_encoding->scale[0], 32768));
  }
  const ValueId scores = draft.redo(node, ops::MatMul{}, {keys, draft.transpose(node.input(0), swap)});
  return Faster{draft.transpose(scores, swap), "the keys are the first operand, and the few queries the second"};
}

RewriteResult put_keys_first_before_repair(const Graph& graph, const Node& node) {
  if (!has_few_queries(graph, node) || has_copied_heads(graph, node)) return kNoMatch;
  const std::optional<Encoding>& key_encoding = graph.encoding(node.input(1));
  if (!is_wide(graph.encoding(node.input(0))) || !is_wide(key_encoding) || key_encoding->is_symmetric())
    return kNoMatch;

  Patch patch(graph, node);
  const Ints swap = last_two_swapped(graph.type(node.output()).rank());
  ValueId keys = node.input(1);
  if (!node.op.get<ops::MatMul>().transpose_b) {
    std::vector<const Node*> after;
    const Node& transpose = *key_transpose(graph, keys, after);
    keys = patch.transpose(transpose.input(), permuted(transpose.op.get<ops::Transpose>().permutation, swap));
    for (const Node* step : after) {
      std::vector<ValueId> inputs = step->inputs;
      inputs[0] = keys;
      keys = patch.credit(*step).add(step->op, std::move(inputs), graph.encoding(step->output()));
    }
  }
  const ValueId scores =
      patch.add(ops::MatMul{}, {keys, patch.transpose(node.input(0), swap)}, graph.encoding(node.output()));
  return patch.replace(node.output(), patch.transpose(scores, swap))
      .say("the keys are the first operand, and the few queries the second");
}

}  // namespace npuc::speed
