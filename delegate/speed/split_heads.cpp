// Computes an attention head by head. Exporters separate the heads with Transposes, and compute all their scores as one
// tensor. But a head is a run of the tokens' channels, which HTP slices and joins for next to nothing, and the scores
// of one head fit in on-chip memory (VTCM).
#include <algorithm>
#include <map>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/views.h"
#include "delegate/speed/heads/attention.h"
#include "delegate/speed/heads/strided_view.h"
#include "delegate/speed/rows/signal.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

constexpr int64_t kMostHeads = 32;
// 16-bit scores of this many bytes spill from VTCM. For fewer, and at 8 bits, the split is as likely to lose as to
// gain.
constexpr int64_t kLeastScoreBytes = int64_t{6} << 20;

// The axes of an operand, as [batch, heads, tokens, channels].
StridedView by_head(StridedView view, bool has_tokens_last) {
  if (view.shape.size() == 3) {
    view.shape.insert(view.shape.begin(), 1);
    view.strides.insert(view.strides.begin(), 0);
  }
  if (has_tokens_last) {
    std::swap(view.shape[2], view.shape[3]);
    std::swap(view.strides[2], view.strides[3]);
  }
  return view;
}

// The operand as a view of a base that holds whole tokens one after another, with each head a run of their channels.
// Nothing if there is no such base.
std::optional<StridedView> as_channels(const Graph& graph, ValueId operand, bool has_tokens_last) {
  std::vector<StridedView> views = strided_views(graph, operand);
  std::optional<StridedView> found;
  for (StridedView& each : views) {
    const StridedView view = by_head(std::move(each), has_tokens_last);
    const Shape& shape = view.shape;
    const int64_t width = view.strides[2];
    const bool fits = view.strides[3] == 1 && view.strides[1] == shape[3] &&
                      view.offset + shape[1] * shape[3] <= width &&
                      (shape[0] == 1 || view.strides[0] == shape[2] * width) &&
                      graph.type(view.base).elements() == shape[0] * shape[2] * width;
    // Stops at the first base that is shaped as tokens, so that earlier steps are not repeated for each head.
    if (fits && (!found || graph.shape(found->base).back() != found->strides[2])) found = view;
  }
  return found;
}

class HeadWriter {
 public:
  HeadWriter(Draft& draft, const Attention& attention, int64_t rows)
      : draft_(draft), attention_(attention), rows_(rows) {}

  // Adds the nodes of one head. Its result is [batch, rows, queries / rows, channels].
  ValueId write(int64_t head, const StridedView& queries, const StridedView& keys, const StridedView& values) {
    const ValueId query = stepped(channels_of(queries, head, rows_), queries);
    const ValueId key = stepped(draft_.transpose(channels_of(keys, head, 1), {0, 1, 3, 2}), keys);
    ValueId scores = draft_.redo(*attention_.scores, ops::MatMul{}, {query, key});
    for (const auto& [node, scores_slot] : attention_.steps) {
      std::vector<ValueId> inputs = node->inputs;
      for (size_t slot = 0; slot < inputs.size(); ++slot)
        inputs[slot] = slot == scores_slot ? scores : mask_of(inputs[slot], head);
      Op op = node->op;
      if (const auto* softmax = op.get_if<ops::Softmax>()) {
        ops::Softmax last = *softmax;
        last.axis = 3;
        op = last;
      }
      scores = draft_.redo(*node, op, std::move(inputs));
    }
    return draft_.redo(*attention_.mix, ops::MatMul{}, {scores, stepped(channels_of(values, head, 1), values)});
  }

  ValueId stepped(ValueId x, const StridedView& view) {
    for (const Node* step : view.steps) {
      std::vector<ValueId> inputs = step->inputs;
      for (size_t slot = 1; slot < inputs.size(); ++slot) {
        if (draft_.type(inputs[slot]).rank() > 4) inputs[slot] = shared_reshape(inputs[slot], {1});
      }
      inputs[0] = x;
      x = draft_.redo(*step, step->op, std::move(inputs));
    }
    return x;
  }

 private:
  ValueId shared_reshape(ValueId x, const Shape& shape) {
    const auto [entry, is_new] = reshapes_.try_emplace({x, shape}, x);
    if (is_new) entry->second = draft_.reshape(x, shape);
    return entry->second;
  }

  ValueId channels_of(const StridedView& view, int64_t head, int64_t rows) {
    const ValueId tokens = shared_reshape(view.base, {view.shape[0], rows, view.shape[2] / rows, view.strides[2]});
    return draft_.slice(tokens, 3, view.offset + head * view.shape[3], view.shape[3]);
  }

  // One head's part of an operand, such as a mask, that broadcasts to the scores of all heads.
  ValueId mask_of(ValueId operand, int64_t head) {
    const Shape shape = padded_to_rank(draft_.shape(operand), 4);
    if (shape[1] > 1) operand = draft_.slice(operand, draft_.type(operand).rank() - 3, head, 1);
    return shape[2] == 1 || rows_ == 1 ? operand
                                       : shared_reshape(operand, {shape[0], rows_, shape[2] / rows_, shape[3]});
  }

  Draft& draft_;
  const Attention& attention_;
  int64_t rows_;
  std::map<std::pair<ValueId, Shape>, ValueId> reshapes_;
};

// Whether the scores change their bit width between the two products. HTP converts a tensor of few rows slowly, so such
// scores are laid out as an image.
bool changes_width(const Graph& graph, const Attention& attention) {
  return size_of(graph.type(attention.scores->output()).dtype) != size_of(graph.type(attention.mix->input()).dtype);
}

int64_t rows_for_queries(int64_t queries) {
  for (int64_t rows = kTile; rows > 1; --rows) {
    if (queries % rows == 0 && queries / rows >= kTile) return rows;
  }
  return 1;
}

bool spills(const TensorType& scores) { return size_of(scores.dtype) > 1 && 2 * scores.elements() >= kLeastScoreBytes; }

// The node's data as a view of a product, if the node is the Reshape that joins each token's heads again.
std::optional<StridedView> joined_heads(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Reshape>() || !is_pure_view(graph, node)) return std::nullopt;
  if (graph.producer_if<ops::Transpose>(node.input()) == nullptr || graph.sole_reader(node.input()) == nullptr)
    return std::nullopt;
  StridedView view{node.input()};
  for (StridedView& each : strided_views(graph, node.input())) view = std::move(each);
  const Node* product = npu_producer(graph, view.base);
  if (product == nullptr || !product->op.is<ops::MatMul>() || graph.sole_reader(view.base) == nullptr ||
      graph.type(view.base).rank() > 4)
    return std::nullopt;
  const Shape by_head = padded_to_rank(graph.shape(view.base), 4);
  const Ints strides = {by_head[1] * by_head[2] * by_head[3], by_head[2] * by_head[3], by_head[3], 1};
  const Ints by_token = {0, 2, 1, 3};
  return view.has_order(permuted(by_head, by_token), permuted(strides, by_token)) ? std::optional(view) : std::nullopt;
}

}  // namespace

std::optional<Faster> split_heads(Draft& draft, const Node& node, bool always) {
  const Graph& graph = draft.graph();
  const std::optional<StridedView> joined = joined_heads(graph, node);
  const std::optional<Attention> attention =
      joined ? attention_ending_at(graph, *graph.producer(joined->base)) : std::nullopt;
  if (!joined || !attention) return std::nullopt;
  const Shape result = padded_to_rank(graph.shape(joined->base), 4);
  const int64_t heads = result[1];
  if (heads < 2 || heads > kMostHeads) return std::nullopt;
  const bool is_mixed = changes_width(graph, *attention);
  const bool gains = result[3] % kTileChannels == 0 && (is_mixed || spills(graph.type(attention->scores->output())));
  if (!gains && !always) return std::nullopt;

  const auto is_transposed = [](const Node* product) { return product->op.get<ops::MatMul>().transpose_b; };
  const auto queries = as_channels(graph, attention->scores->input(0), false);
  const auto keys = as_channels(graph, attention->scores->input(1), !is_transposed(attention->scores));
  const auto values = as_channels(graph, attention->mix->input(1), is_transposed(attention->mix));
  if (!queries || !keys || !values) return std::nullopt;

  HeadWriter writer(draft, *attention, is_mixed ? rows_for_queries(result[2]) : 1);
  std::vector<ValueId> parts;
  parts.reserve(heads);
  for (int64_t head = 0; head < heads; ++head)
    parts.push_back(writer.stepped(writer.write(head, *queries, *keys, *values), *joined));
  return Faster{draft.reshape(draft.concat(parts, 3), graph.shape(node.output())),
                fmt::format("the attention's {} heads are computed one by one", heads)};
}

}  // namespace npuc::speed
