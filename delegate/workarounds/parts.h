#pragma once

#include <vector>

#include "core/ir/ops/bounds.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/window.h"
#include "core/rewrite/patch.h"

// Predicates and small graph builders that several workarounds share.
namespace npuc::workarounds {

using Kind = ops::Binary::Kind;

// Whether an op that only moves its elements can keep its encoding, if it has one, and change no value.
inline bool moves_exactly(const TensorType& type) { return !type.encoding || type.encoding->is_movable(); }

// The node may be null, as the producer of an input is.
bool is_binary(const Node* node, Kind kind);
bool is_unary(const Node* node, ops::Unary::Kind kind);

// The value before any Reshapes, Transposes and Slices. Qualcomm's compiler and ONNX Runtime look through those.
ValueId behind_views(const Graph& graph, ValueId value);
std::vector<const Node*> readers_past_views(const Graph& graph, ValueId value);

// The range of real values that a per-tensor encoding holds, and the largest magnitude in that range.
ops::Bounds real_range(const Encoding& encoding);
float real_peak(const Encoding& encoding);

// [everything before, the axis, everything after]
Shape around_axis(const Shape& shape, int64_t axis);

ValueId add_binary(Patch& patch, Kind kind, ValueId a, ValueId b, const std::optional<Encoding>& encoding = {});
ValueId add_scalar(Patch& patch, float value, const std::optional<Encoding>& encoding = {});
ValueId add_scalar(Patch& patch, int64_t value, DataType dtype);

// Zeros around the spatial axes, as many as the window pads.
ValueId add_spatial_pad(Patch& patch, ValueId value, const ops::Window& window);

// An int64 value as int32. It is an error at run time if it does not fit, as it is anywhere on the NPU.
ValueId narrowed(Patch& patch, ValueId value);

// The node again, with one input changed.
Patch& with_input(Patch& patch, const Node& node, size_t slot, ValueId value);

// The node in float between a Dequantize and a Quantize, with its constants dequantized for good. Exact.
Patch in_float(const Graph& graph, const Node& node);

}  // namespace npuc::workarounds
