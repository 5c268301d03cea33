// ONNX Runtime's GroupQueryAttention and MultiHeadAttention.

#include <algorithm>
#include <array>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/weighted.h"
#include "frontend/importers/attend.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

// In these ops, a scale of 0 means the default.
std::optional<float> scale_of(NodeView& node) {
  const float scale = node.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

class GroupQueryAttention {
 public:
  GroupQueryAttention(NodeView& node, Builder& b) : node_(node), b_(b) {
    static constexpr auto kUnquantized = std::to_array<std::string_view>({"NONE"});
    node.choice("k_quant_type", kUnquantized, 0);
    node.choice("v_quant_type", kUnquantized, 0);
    node.ignore({"kv_cache_bit_width", "qk_norm_epsilon"});  // These matter only with operands that are refused.
    require(!node.flag("qk_output") && !node.flag("sliding_window_cache"),
            "qk_output and sliding_window_cache are not supported");
    require(node.rank() == 3, "its query needs rank 3");
    require(node.has_input(kPastKey) == node.has_input(kPastValue),
            "it needs both past keys and past values, or neither");
    require(!node.has_input(kPastKey) || (node.rank(kPastKey) == 4 && node.rank(kPastValue) == 4),
            "its past needs rank 4");
    batch_ = node.shape()[0];
    length_ = node.shape()[1];
    const int64_t total = node.constant_int(kTotalLength, "total length");
    require(total >= length_, "its total length is {}, and it has {} queries", total, length_);
    capacity_ = std::max(total, node.has_input(kPastKey) ? node.shape(kPastKey)[2] : 0);
    const ValueId last = b.reshape(b.cast(node.input(kLastPositions), DataType::kInt64), {batch_, 1, 1, 1});
    is_first_prompt_ = total == length_;
    past_ = is_first_prompt_ ? b.integer(0) : b.binary(Kind::kSub, last, b.integer(length_ - 1));
  }

  Values run() {
    Values operands = queries_keys_and_values();
    const bool interleaved = node_.flag("rotary_interleaved");
    const std::optional<ValueId> positions = node_.optional_input(kPositions);
    if (node_.flag("do_rotary")) {
      const ValueId at = positions ? *positions : own_positions();
      const ValueId cosines = angles(kCosines, at);
      const ValueId sines = angles(kSines, at);
      for (ValueId& x : std::span(operands).first(2)) x = rotate(b_, x, cosines, sines, interleaved);
    }
    const ValueId keys = written_into(kPastKey, operands[1]);
    const ValueId values = written_into(kPastValue, operands[2]);

    Attention how{.scale = scale_of(node_), .cap = node_.real("softcap", 0)};
    const int64_t window = node_.integer("local_window_size", -1);  // It counts the query's own key.
    how.add_window(b_, past_, length_, capacity_, window > 0 ? window - 1 : -1, 0);
    if (const std::optional<ValueId> bias = node_.optional_input(kBias)) {
      require(b_.rank(*bias) == 4, "its attention bias needs rank 4");
      how.addends.push_back(b_.resize_axis(*bias, 3, capacity_));
    }
    if (node_.flag("smooth_softmax")) how.sink = b_.scalar(0);
    if (const std::optional<ValueId> sink = node_.optional_input(kSink)) how.sink = along_axis(b_, *sink, 1, 4);
    return {join_heads(b_, attend(b_, operands[0], keys, values, how).result), keys, values};
  }

 private:
  enum Operand : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSink,
  };

  Values queries_keys_and_values() {
    const auto heads = node_.get<int64_t>("num_heads");
    const auto shared = node_.get<int64_t>("kv_num_heads");
    require(shared > 0 && shared <= heads && heads <= kMaxElements, "it has {} heads and {} key heads", heads, shared);
    if (node_.has_input(kKey)) {
      return {heads_first(b_, node_.input(kQuery), heads), heads_first(b_, node_.input(kKey), shared),
              heads_first(b_, node_.input(kValue), shared)};
    }
    const ValueId packed = heads_first(b_, node_.input(kQuery), heads + 2 * shared);
    return {b_.slice(packed, 1, 0, heads), b_.slice(packed, 1, heads, heads + shared),
            b_.slice(packed, 1, heads + shared, heads + 2 * shared)};
  }

  ValueId own_positions() {
    const ValueId offsets = b_.positions(length_, 1, 2);
    return b_.binary(Kind::kAdd, offsets, b_.reshape(past_, {b_.elements(past_), 1}));
  }

  ValueId angles(Operand table, ValueId positions) {
    require(node_.rank(table) == 2 && b_.rank(positions) == 2, "its tables and its positions need rank 2");
    const ValueId rows = b_.add(ops::Gather{0}, {node_.input(table), positions});
    return b_.reshape(rows, {b_.shape(rows)[0], 1, length_, node_.shape(table)[1]});
  }

  // Builds the new KV cache: the old one up to each sequence's past length, then the new entries, then zeros.
  ValueId written_into(Operand cache, ValueId entries) {
    require(b_.shape(entries)[2] == length_, "it has {} queries and {} new keys", length_, b_.shape(entries)[2]);
    if (is_first_prompt_) return b_.resize_axis(entries, 2, capacity_);
    const ValueId distance = b_.binary(Kind::kSub, b_.positions(capacity_, 2, 4), past_);
    const ValueId is_place = b_.binary(Kind::kEqual, distance, b_.positions(length_, 3, 4));
    const ValueId places = b_.cast(is_place, b_.dtype(entries));
    const ValueId placed =
        length_ == 1 ? b_.binary(Kind::kMul, places, entries) : b_.add(ops::MatMul{}, {places, entries});
    if (!node_.has_input(cache)) return placed;
    const ValueId is_past = b_.binary(Kind::kLess, distance, 0.0);
    return b_.select(is_past, b_.resize_axis(node_.input(cache), 2, capacity_), placed);
  }

  NodeView& node_;
  Builder& b_;
  int64_t batch_ = 0;
  int64_t length_ = 0;
  int64_t capacity_ = 0;  // The length of the KV cache that the op outputs.
  bool is_first_prompt_ = false;
  ValueId past_{};  // How many keys each sequence had before.
};

// Turns a key padding mask into a condition. The mask holds a length for each sequence, or a 0 for each hidden key,
// either for all queries or for each.
ValueId is_unpadded(Builder& b, ValueId mask, int64_t batch, int64_t keys) {
  const Shape shape = b.shape(mask);
  if (shape == Shape{batch}) {
    const ValueId lengths = b.reshape(b.cast(mask, DataType::kInt64), {batch, 1, 1, 1});
    return b.binary(Kind::kLess, b.positions(keys, 3, 4), lengths);
  }
  require(shape.size() == 2 || shape.size() == 3, "a key padding mask of shape {} is not supported", to_string(shape));
  return b.binary(Kind::kGreater, b.reshape(mask, {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()}), 0.0);
}

Results import_multi_head_attention(NodeView& node, Builder& b) {
  enum Operand : uint8_t { kQuery, kKey, kValue, kBias, kPadding, kAttentionBias, kPastKey, kPastValue };
  require(node.rank() == 3 && node.has_input(kValue), "packed queries, keys and values are not supported");
  const auto heads = node.get<int64_t>("num_heads");
  Values operands;
  int64_t begin = 0;
  for (const Operand which : {kQuery, kKey, kValue}) {
    ValueId x = node.input(which);
    // Keys and values of rank 4 were cached by an earlier call, and already have their bias.
    if (node.has_input(kBias) && b.rank(x) == 3) {
      x = b.binary(Kind::kAdd, x, b.slice(node.input(kBias), 0, begin, begin + b.shape(x)[2]));
    }
    operands.push_back(heads_first(b, x, heads));
    begin += heads * b.shape(operands.back())[3];
  }
  require(node.has_input(kPastKey) == node.has_input(kPastValue),
          "it needs both past keys and past values, or neither");
  const int64_t new_keys = b.shape(operands[kKey])[2];
  if (node.has_input(kPastKey)) {
    operands[kKey] = b.concat({node.input(kPastKey), operands[kKey]}, 2);
    operands[kValue] = b.concat({node.input(kPastValue), operands[kValue]}, 2);
  }
  const int64_t keys = b.shape(operands[kKey])[2];

  Attention how{.scale = scale_of(node)};
  const ValueId filter = b.scalar(node.real("mask_filter_value", -10000));
  if (const std::optional<ValueId> padding = node.optional_input(kPadding)) {
    const ValueId is_real = is_unpadded(b, *padding, node.shape()[0], keys);
    how.addends.push_back(b.select(is_real, b.scalar(0), filter));
  }
  if (node.has_input(kAttentionBias)) how.addends.push_back(node.input(kAttentionBias));
  if (node.flag("unidirectional") && node.shape()[1] > 1) {
    how.add_window(b, b.integer(keys - new_keys), node.shape()[1], keys, -1, 0);
  }
  const Attended attended = attend(b, operands[kQuery], operands[kKey], operands[kValue], how);
  return Values{join_heads(b, attended.result), operands[kKey], operands[kValue]};
}

}  // namespace

void add_fused_attention_importers(Importers& table) {
  table["com.microsoft.GroupQueryAttention"] = [](NodeView& node, Builder& b) {
    return GroupQueryAttention(node, b).run();
  };
  table["com.microsoft.MultiHeadAttention"] = import_multi_head_attention;
}

}  // namespace npuc::frontend
