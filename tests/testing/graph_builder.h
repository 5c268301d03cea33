#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"

namespace npuc::testing {

using MaybeEncoding = std::optional<Encoding>;

inline Encoding u8(float scale = 0.05F, int32_t zero_point = 120) {
  return Encoding::per_tensor(DataType::kUInt8, scale, zero_point);
}
inline Encoding s8(float scale = 0.05F, int32_t zero_point = -3) {
  return Encoding::per_tensor(DataType::kInt8, scale, zero_point);
}
inline Encoding u16(float scale = 2e-4F, int32_t zero_point = 30000) {
  return Encoding::per_tensor(DataType::kUInt16, scale, zero_point);
}

// Symmetric int8 with a different scale for each index.
Encoding per_channel(int64_t count, int64_t axis);

// Builds a graph as the importer would: each node has a source name, and each result an origin.
class GraphBuilder {
 public:
  // Float, and quantized at once if there is an encoding.
  ValueId input(const Shape& shape, const MaybeEncoding& encoding = {});
  ValueId input(const Shape& shape, DataType dtype);

  ValueId constant(const Shape& shape, const std::vector<float>& values, const MaybeEncoding& encoding = {});
  ValueId scalar(float value) { return constant({}, {value}); }
  ValueId random(const Shape& shape, const MaybeEncoding& encoding = {});
  ValueId integers(const Shape& shape, const Ints& values, DataType dtype = DataType::kInt64);

  ValueId op(Op op, std::vector<ValueId> inputs, const MaybeEncoding& encoding = {});
  ValueId unary(ops::Unary::Kind kind, ValueId x, const MaybeEncoding& encoding = {}) {
    return op(ops::Unary{kind}, {x}, encoding);
  }
  ValueId binary(ops::Binary::Kind kind, ValueId a, ValueId b, const MaybeEncoding& encoding = {}) {
    return op(ops::Binary{kind}, {a, b}, encoding);
  }
  ValueId clamp(ValueId x, ops::Bounds bounds, const MaybeEncoding& encoding = {}) {
    return op(ops::Clamp{bounds}, {x}, encoding);
  }
  ValueId convert(ValueId x, const MaybeEncoding& encoding);

  // These two keep the encoding.
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& permutation);

  // Kernel 3 on each axis, with a random bias and a weight that is quantized if the input is.
  ValueId conv(ValueId x, int64_t channels, const MaybeEncoding& encoding = {}, int64_t pad = 0);

  // An encoded output is dequantized.
  Graph finish(const std::vector<ValueId>& outputs);

  Graph graph;
};

}  // namespace npuc::testing
