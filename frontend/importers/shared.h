#pragma once

#include "core/ir/ops/pool.h"
#include "frontend/importers/importers.h"

// Parts of importers that other importers are built from. Those that take a node read only its attributes.
namespace npuc::frontend {

// NumPy's matmul, vectors included.
ValueId matmul(Builder& b, ValueId left, ValueId right);
ValueId gemm(NodeView& node, Builder& b, ValueId left, ValueId right, std::optional<ValueId> addend);
ValueId convolve(NodeView& node, Builder& b, Values inputs);
ops::Pool pool_of(NodeView& node, ops::Pool::Kind kind, const Shape& input);
ValueId global_pool(Builder& b, ValueId x, ops::Pool::Kind kind, int64_t p = 2);
// The opset says whether the axes from `axis` on count as one.
ValueId softmax(Builder& b, ValueId x, int64_t axis, int64_t opset, bool log);

ValueId relu(Builder& b, ValueId x);

// An activation by its ONNX name, with that op's defaults for what is not given.
ops::Unary activation(ops::Unary::Kind kind, std::optional<float> alpha = {}, std::optional<float> beta = {});

// A vector as a tensor of this rank that varies along one axis. A single element becomes a scalar.
ValueId along_axis(Builder& b, ValueId vector, int64_t axis, int64_t rank);

// The operands of QuantizeLinear and DequantizeLinear, which may be known only at run time.
struct QuantizationParameters {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int64_t axis = 1;
  int64_t block_size = 0;
};
ValueId quantize(Builder& b, ValueId real, const QuantizationParameters& parameters, ElementType type);
ValueId dequantize(Builder& b, ValueId integers, const QuantizationParameters& parameters, ElementType type);

}  // namespace npuc::frontend
