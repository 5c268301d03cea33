#include "frontend/importers/attend.h"

#include <algorithm>
#include <cmath>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

constexpr float kHidden = -ops::Bounds::kInfinity;

// Consecutive query heads share a key head. Stacking their rows saves copying the keys.
ValueId grouped_product(Builder& b, ValueId queries, ValueId keys, bool transpose_keys) {
  const Shape shape = b.shape(queries);
  const int64_t groups = b.shape(keys)[1];
  require(groups > 0 && shape[1] % groups == 0, "{} query heads cannot share {} key heads", shape[1], groups);
  const ValueId stacked = b.reshape(queries, {shape[0], groups, shape[1] / groups * shape[2], shape[3]});
  const ValueId product = b.add(ops::MatMul{.transpose_b = transpose_keys}, {stacked, keys});
  return b.reshape(product, {shape[0], shape[1], shape[2], b.shape(product)[3]});
}

std::optional<ValueId> combined(Builder& b, Kind kind, const Values& terms) {
  std::optional<ValueId> result;
  for (const ValueId term : terms) result = result ? b.binary(kind, *result, term) : term;
  return result;
}

// 1 for each query that sees a key and 0 for the others. Nothing if all are known to see one.
std::optional<ValueId> sees_a_key(Builder& b, ValueId visible, DataType dtype) {
  if (b.rank(visible) == 0) visible = b.reshape(visible, {1});
  const ValueId any = b.add(ops::Reduce{ops::Reduce::Kind::kMax, {b.rank(visible) - 1}}, {b.cast(visible, dtype)});
  const std::optional<Tensor> known = b.value_of(any);
  if (known && std::ranges::count(known->to_floats(), 0.0F) == 0) return std::nullopt;
  return any;
}

ValueId softmax_beside(Builder& b, ValueId scores, std::optional<ValueId> sink) {
  if (!sink) return b.add(ops::Softmax{3}, {scores});
  const Shape shape = b.shape(scores);
  const ValueId all = b.concat({scores, b.expand(*sink, {shape[0], shape[1], shape[2], 1})}, 3);
  return b.slice(b.add(ops::Softmax{3}, {all}), 3, 0, shape[3]);
}

}  // namespace

ValueId separate_heads(Builder& b, ValueId x, int64_t heads) {
  const Shape shape = b.shape(x);
  if (shape.size() != 3 || heads < 1 || shape[2] % heads != 0) {
    fail("a tensor of shape {} cannot be split into {} heads", to_string(shape), heads);
  }
  return b.reshape(x, {shape[0], shape[1], heads, shape[2] / heads});
}

ValueId heads_first(Builder& b, ValueId x, int64_t heads) {
  return b.rank(x) == 4 ? x : b.transpose(separate_heads(b, x, heads), {0, 2, 1, 3});
}

ValueId join_heads(Builder& b, ValueId x) {
  const Shape shape = b.shape(x);
  return b.reshape(b.transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

void Attention::add_window(Builder& b, ValueId offset, int64_t queries, int64_t keys, int64_t before, int64_t after) {
  const auto bound = [&](Kind kind, int64_t distance) {
    const ValueId shifted = b.binary(Kind::kAdd, b.positions(queries, 0, 2), b.integer(distance));
    conditions.push_back(b.binary(kind, b.positions(keys, 1, 2), b.binary(Kind::kAdd, shifted, offset)));
  };
  // No query is further than this from a key.
  const int64_t farthest = queries + keys;
  if (before >= 0 && before < farthest) bound(Kind::kGreaterEqual, -before);
  if (after >= 0 && after < farthest) bound(Kind::kLessEqual, after);
}

Attended attend(Builder& b, ValueId queries, ValueId keys, ValueId values, Attention how) {
  const DataType dtype = b.dtype(queries);
  // Scaling first keeps the scores within the range of float16.
  const float scale = how.scale.value_or(1 / std::sqrt(static_cast<float>(b.shape(queries)[3])));
  const ValueId scores = grouped_product(b, b.scaled(queries, scale), keys, true);
  const ValueId capped =
      how.cap > 0 ? b.scaled(b.unary(ops::Unary::Kind::kTanh, b.binary(Kind::kDiv, scores, how.cap)), how.cap) : scores;
  for (const Values* masks : {&how.conditions, &how.addends}) {
    for (const ValueId mask : *masks) {
      if (broadcasts_to(b.shape(mask), b.shape(scores))) continue;
      fail("a mask of shape {} does not fit scores of {}", to_string(b.shape(mask)), to_string(b.shape(scores)));
    }
  }
  const auto masked_by = [&](Values addends, std::optional<ValueId> visible) {
    const ValueId zero = b.scalar(0, dtype);
    if (visible) addends.push_back(b.select(*visible, zero, b.scalar(kHidden, dtype)));
    const std::optional<ValueId> bias = combined(b, Kind::kAdd, addends);
    return bias ? b.binary(Kind::kAdd, capped, *bias) : capped;
  };
  const std::optional<ValueId> visible = combined(b, Kind::kAnd, how.conditions);
  const ValueId masked = masked_by(how.addends, visible);
  const auto finish = [&](ValueId weights) {
    return Attended{grouped_product(b, weights, values, false), {scores, capped, masked, weights}};
  };
  if (!how.may_hide_rows) return finish(softmax_beside(b, masked, how.sink));

  // A fully masked row must give zeros. Testing a run-time mask for -inf would keep the quantizer from narrowing the
  // mask, so such a row is found by its NaN, in the form that PyTorch exports.
  if (!std::ranges::all_of(how.addends, [&](ValueId addend) { return b.is_static(addend); })) {
    const ValueId weights = softmax_beside(b, masked, how.sink);
    const ValueId is_nan = b.unary(ops::Unary::Kind::kIsNan, weights);
    return finish(b.select(is_nan, b.scalar(0, dtype), weights));
  }
  for (const ValueId addend : how.addends) how.conditions.push_back(b.binary(Kind::kGreater, addend, kHidden));
  const std::optional<ValueId> finite = combined(b, Kind::kAnd, how.conditions);
  const std::optional<ValueId> sees = finite ? sees_a_key(b, *finite, dtype) : std::nullopt;
  if (!finite || !sees) return finish(softmax_beside(b, masked, how.sink));

  // A fully masked row is given every key, so that no NaN arises, and its weights are then zeroed.
  for (ValueId& addend : how.addends) {
    const ValueId is_finite = b.binary(Kind::kGreater, addend, kHidden);
    addend = b.select(is_finite, addend, b.scalar(0, dtype));
  }
  const ValueId opened = b.binary(Kind::kOr, *finite, b.binary(Kind::kLess, *sees, 0.5));
  return finish(b.binary(Kind::kMul, softmax_beside(b, masked_by(how.addends, opened), how.sink), *sees));
}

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

}  // namespace npuc::frontend
