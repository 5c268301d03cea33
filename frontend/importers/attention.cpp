// Attention and rotary embeddings, as the ops that define them.
#include <cmath>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

constexpr float kHidden = -ops::Bounds::kInfinity;

// [batch, length, heads x size] as [batch, length, heads, size].
ValueId separate_heads(Builder& b, ValueId x, int64_t heads) {
  const Shape shape = b.shape(x);
  if (shape.size() != 3 || heads < 1 || shape[2] % heads != 0) {
    fail("a tensor of shape {} cannot be split into {} heads", to_string(shape), heads);
  }
  return b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads});
}

// An operand as [batch, heads, length, size].
ValueId heads_first(NodeView& node, Builder& b, size_t index, std::string_view count) {
  const int64_t heads = node.integer(count, 0);
  const ValueId x = node.input(index);
  return b.rank(x) == 4 ? x : b.transpose(separate_heads(b, x, heads), {0, 2, 1, 3});
}

// Consecutive query heads share a key head. Stacking their rows saves copying the keys.
ValueId grouped_product(Builder& b, ValueId queries, ValueId keys, bool transpose_keys) {
  const Shape shape = b.shape(queries);
  const int64_t groups = b.shape(keys)[1];
  require(groups > 0 && shape[1] % groups == 0, "{} query heads cannot share {} key heads", shape[1], groups);
  const ValueId stacked = b.reshape(queries, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  const ValueId product = b.add(ops::MatMul{.transpose_b = transpose_keys}, {stacked, keys});
  return b.reshape(product, {shape[0], shape[1], shape[2], b.shape(product)[3]});
}

ValueId hiding_unless(Builder& b, ValueId is_visible, DataType dtype) {
  const ValueId zero = b.scalar(0, dtype);
  return b.select(is_visible, zero, b.scalar(kHidden, dtype));
}

// What is added to scores of this shape: the mask, causality and the keys' lengths.
std::optional<ValueId> attention_bias(NodeView& node, Builder& b, const Shape& scores, int64_t past) {
  const DataType dtype = b.dtype(node.input());
  std::optional<ValueId> bias;
  const auto add = [&](ValueId term) { bias = bias ? b.binary(Kind::kAdd, *bias, term) : term; };
  if (const std::optional<ValueId> given = node.optional_input(3)) {
    ValueId mask = b.dtype(*given) == DataType::kBool ? hiding_unless(b, *given, dtype) : b.cast(*given, dtype);
    const int64_t covered = b.rank(mask) > 0 ? b.shape(mask).back() : scores[3];
    if (covered < scores[3] && node.opset() >= 24) {  // Before that, a short mask could only broadcast.
      Shape rest = b.shape(mask);
      rest.back() = scores[3] - covered;
      mask = b.concat({mask, b.filled(rest, kHidden, dtype)}, b.rank(mask) - 1);
    }
    if (!broadcasts_to(b.shape(mask), scores)) {
      fail("a mask of shape {} does not fit scores of {}", to_string(node.shape(3)), to_string(scores));
    }
    add(mask);
  }
  if (node.flag("is_causal")) {
    add(b.add(ops::Trilu{.upper = true, .diagonal = past + 1}, {b.filled({scores[2], scores[3]}, kHidden, dtype)}));
  }
  if (const std::optional<ValueId> lengths = node.optional_input(6)) {
    const ValueId keys = b.positions(scores[3], 3, 4);
    add(hiding_unless(b, b.binary(Kind::kLess, keys, b.reshape(*lengths, {scores[0], 1, 1, 1})), dtype));
  }
  return bias;
}

Results import_attention(NodeView& node, Builder& b) {
  node.ignore({"softmax_precision"});
  const ValueId queries = heads_first(node, b, 0, "q_num_heads");
  ValueId keys = heads_first(node, b, 1, "kv_num_heads");
  ValueId values = heads_first(node, b, 2, "kv_num_heads");
  const int64_t new_keys = b.shape(keys)[2];
  require(node.has_input(4) == node.has_input(5), "it needs both past keys and past values, or neither");
  if (node.has_input(4)) {
    keys = b.concat({node.input(4), keys}, 2);
    values = b.concat({node.input(5), values}, 2);
  }

  // Scaling first keeps the scores within the range of float16.
  const float scale = node.real("scale", 1 / std::sqrt(static_cast<float>(b.shape(queries)[3])));
  const ValueId scores = grouped_product(b, b.scaled(queries, scale), keys, true);
  const float cap = node.real("softcap", 0);
  const ValueId capped =
      cap > 0 ? b.scaled(b.unary(ops::Unary::Kind::kTanh, b.binary(Kind::kDiv, scores, cap)), cap) : scores;
  const std::optional<ValueId> bias = attention_bias(node, b, b.shape(scores), b.shape(keys)[2] - new_keys);
  const ValueId masked = bias ? b.binary(Kind::kAdd, capped, *bias) : capped;
  const ValueId weights = b.add(ops::Softmax{3}, {masked});

  ValueId result = grouped_product(b, weights, values, false);
  if (node.rank() == 3) {
    const Shape shape = b.shape(result);
    result = b.reshape(b.transpose(result, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
  }
  const Values stages = {scores, capped, masked, weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "its qk_matmul_output_mode is {}", stage);
  return Values{result, keys, values, stages[stage]};
}

// Turns pairs of the last axis of a rank-4 tensor by the angles. What lies past the pairs stays.
ValueId rotate(Builder& b, ValueId x, ValueId cosines, ValueId sines, bool interleaved) {
  Shape shape = b.shape(x);
  const int64_t size = shape[3];
  const int64_t pairs = b.shape(cosines)[3];
  const auto member = [&](int64_t which) {
    const Ints starts = {0, 0, 0, interleaved ? which : which * pairs};
    return b.add(ops::Slice{starts, {1, 1, 1, interleaved ? 2 : 1}, {shape[0], shape[1], shape[2], pairs}}, {x});
  };
  const Values members = {member(0), member(1)};
  const auto mixed = [&](ValueId first_factor, Kind kind, ValueId second_factor) {
    const ValueId first = b.binary(Kind::kMul, members[0], first_factor);
    const ValueId sum = b.binary(kind, first, b.binary(Kind::kMul, members[1], second_factor));
    return interleaved ? b.reshape(sum, {shape[0] * shape[1], shape[2], pairs, 1}) : sum;
  };
  const ValueId joined = b.concat({mixed(cosines, Kind::kSub, sines), mixed(sines, Kind::kAdd, cosines)}, 3);
  shape[3] = 2 * pairs;
  const ValueId turned = b.reshape(joined, shape);
  return size == 2 * pairs ? turned : b.concat({turned, b.slice(x, 3, 2 * pairs, size)}, 3);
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

// ONNX Runtime's has the positions second, where a single one is that of the first token.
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
