// Imports Attention and RotaryEmbedding, by expanding them into the ops that define them.
#include <cmath>

#include "core/ir/ops/indexing.h"
#include "frontend/importers/attend.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

void add_mask(NodeView& node, Builder& b, ValueId mask, int64_t keys, Attention& how) {
  const bool is_bool = b.dtype(mask) == DataType::kBool;
  if (!is_bool) mask = b.cast(mask, b.dtype(node.input()));
  const int64_t covered = b.rank(mask) > 0 ? b.shape(mask).back() : keys;
  if (covered < keys && node.opset() >= 24) {  // Before opset 24, a short mask could only broadcast.
    Shape rest = b.shape(mask);
    rest.back() = keys - covered;
    mask = b.concat({mask, b.filled(rest, is_bool ? 0 : -ops::Bounds::kInfinity, b.dtype(mask))}, b.rank(mask) - 1);
  }
  (is_bool ? how.conditions : how.addends).push_back(mask);
}

Results import_attention(NodeView& node, Builder& b) {
  node.ignore({"softmax_precision"});
  const ValueId queries = heads_first(b, node.input(0), node.integer("q_num_heads", 0));
  ValueId keys = heads_first(b, node.input(1), node.integer("kv_num_heads", 0));
  ValueId values = heads_first(b, node.input(2), node.integer("kv_num_heads", 0));
  const int64_t new_keys = b.shape(keys)[2];
  require(node.has_input(4) == node.has_input(5), "it needs both past keys and past values, or neither");
  if (node.has_input(4)) {
    keys = b.concat({node.input(4), keys}, 2);
    values = b.concat({node.input(5), values}, 2);
  }
  const int64_t query_count = b.shape(queries)[2];
  const int64_t key_count = b.shape(keys)[2];

  Attention how{.scale = node.find<float>("scale"), .cap = node.real("softcap", 0), .may_hide_rows = true};
  if (node.has_input(3)) add_mask(node, b, node.input(3), key_count, how);
  ValueId offset = b.integer(key_count - new_keys);
  if (node.has_input(6)) {
    const ValueId lengths = b.reshape(node.input(6), {b.shape(queries)[0], 1, 1, 1});
    how.conditions.push_back(b.binary(Kind::kLess, b.positions(key_count, 3, 4), lengths));
    // In a cache that the caller keeps, the queries belong to the last keys that are not padding.
    if (!node.has_input(4)) offset = b.binary(Kind::kSub, lengths, b.integer(query_count));
  }
  const int64_t before = node.integer("left_window_size", -1);
  const int64_t after = node.integer("right_window_size", -1);
  require(before >= -1 && after >= -1, "the size of a window must be -1 or more");
  how.add_window(b, offset, query_count, key_count, before, node.flag("is_causal") ? 0 : after);

  const Attended attended = attend(b, queries, keys, values, how);
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(attended.stages), "its qk_matmul_output_mode is {}", stage);
  return Values{node.rank() == 3 ? join_heads(b, attended.result) : attended.result, keys, values,
                attended.stages[stage]};
}

// `tables` is the index of the cosines, which the sines follow.
ValueId embed_positions(NodeView& node, Builder& b, size_t tables, std::optional<ValueId> positions, int64_t heads) {
  const bool is_split = node.rank() == 4;
  const ValueId x = is_split ? node.input() : separate_heads(b, node.input(), heads);
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const int64_t pairs = (given > 0 ? given : b.shape(x)[3]) / 2;
  const auto angles = [&](size_t index) {
    const ValueId table = positions ? b.add(ops::Gather{0}, {node.input(index), *positions}) : node.input(index);
    const Shape shape = b.shape(table);
    if (shape.size() != 3 || shape[2] < pairs) {
      fail("angles of shape {} do not fit {} pairs", to_string(node.shape(index)), pairs);
    }
    return b.reshape(b.slice(table, 2, 0, pairs), {shape[0], is_split ? 1 : shape[1], is_split ? shape[1] : 1, pairs});
  };
  const ValueId cosines = angles(tables);
  return b.reshape(rotate(b, x, cosines, angles(tables + 1), node.flag("interleaved")), node.shape());
}

Results import_rotary_embedding(NodeView& node, Builder& b) {
  return embed_positions(node, b, 1, node.optional_input(3), node.integer("num_heads", 0));
}

// ONNX Runtime's RotaryEmbedding has the positions as its second input. A single position is that of the first token.
Results import_contrib_rotary_embedding(NodeView& node, Builder& b) {
  require(node.real("scale", 1) == 1 && !node.flag("is_packed_batching"), "a scale or a packed batch is not supported");
  require(node.rank() >= 3 && node.rank(2) == 2, "its input needs rank 3 or 4, and its tables rank 2");
  ValueId positions = node.input(1);
  if (b.rank(positions) < 2) {
    const ValueId offsets = b.positions(node.shape().end()[-2], 1, 2);
    positions = b.binary(Kind::kAdd, offsets, b.reshape(positions, {}));
  }
  const int64_t heads = node.integer("num_heads", 0);
  return embed_positions(node, b, 2, positions,
                         heads > 0 ? heads : node.shape()[2] / std::max<int64_t>(2 * node.shape(2)[1], 1));
}

}  // namespace

void add_attention_importers(Importers& table) {
  table["Attention"] = import_attention;
  table["RotaryEmbedding"] = import_rotary_embedding;
  table["com.microsoft.RotaryEmbedding"] = import_contrib_rotary_embedding;
}

}  // namespace npuc::frontend
