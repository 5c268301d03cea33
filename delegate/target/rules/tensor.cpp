// Rules for ops that work along axes, by index or on types.

#include <algorithm>
#include <array>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

int64_t axis_of(const Op& op) {
  if (const auto* softmax = op.get_if<ops::Softmax>()) return softmax->axis;
  if (const auto* norm = op.get_if<ops::LayerNorm>()) return norm->axis;
  if (const auto* sum = op.get_if<ops::CumSum>()) return sum->axis;
  return op.get<ops::TopK>().axis;
}

Finding inner_axis(const Candidate& c) {
  const int64_t axis = axis_of(c.node.op);
  return found_if(axis != c.input().rank() - 1, "axis {} of a rank-{} tensor", axis, c.input().rank());
}

Finding narrow_sum_on_inner_axis(const Candidate& c) {
  return c.arithmetic == Arithmetic::kQuantized8 || c.arithmetic == Arithmetic::kInt32 ? inner_axis(c) : std::nullopt;
}

Finding softmax_of_one(const Candidate& c) {
  return found_if(c.arithmetic == Arithmetic::kFloat && c.input().shape[axis_of(c.node.op)] == 1, "one");
}

Finding varying_norm_parameters(const Candidate& c) {
  for (size_t index = 1; index < c.node.inputs.size(); ++index) {
    const TensorType& type = c.input(index);
    const bool is_row = type.rank() > 0 && type.elements() == type.shape.back();
    if (!is_row || type.elements() != c.input().shape.back()) return fmt::format("shape {}", to_string(type.shape));
  }
  return std::nullopt;
}

Finding variable_statistics(const Candidate& c) {
  for (size_t index = 1; index < c.node.inputs.size(); ++index) {
    if (!c.is_constant(index)) return fmt::format("input {} computed at run time", index);
  }
  return std::nullopt;
}

Finding group_norm_not_2d(const Candidate& c) { return found_if(c.input().rank() < 4, "rank {}", c.input().rank()); }

Finding nonpositive_epsilon(const Candidate& c) {
  const float epsilon = c.op<ops::GroupNorm>().epsilon;
  return found_if(!(epsilon > 0), "{}", epsilon);
}

Finding other_norm(const Candidate& c) { return found_if(c.op<ops::LpNorm>().p != 2, "p = {}", c.op<ops::LpNorm>().p); }

Finding unsupported_lrn(const Candidate& c) {
  const auto& lrn = c.op<ops::Lrn>();
  const bool legal = lrn.size % 2 == 1 && lrn.alpha > 0 && lrn.beta > 0;
  return found_if(!legal, "size {}, alpha {} and beta {}", lrn.size, lrn.alpha, lrn.beta);
}

Finding crossed_bounds(const Candidate& c) {
  const ops::Bounds& bounds = c.op<ops::Clamp>().bounds;
  return found_if(bounds.min > bounds.max, "{} to {}", bounds.min, bounds.max);
}

Finding falling_hard_sigmoid(const Candidate& c) {
  const float alpha = c.op<ops::Unary>().alpha;
  return found_if(c.arithmetic == Arithmetic::kQuantized16 && alpha < 0, "alpha {}", alpha);
}

Finding no_reduced_axes(const Candidate& c) { return found_if(c.op<ops::Reduce>().axes.empty(), "none"); }

Finding last_of_equals(const Candidate& c) { return found_if(c.op<ops::ArgReduce>().last_index, "select_last_index"); }

Finding unsupported_cumsum(const Candidate& c) {
  const auto& sum = c.op<ops::CumSum>();
  return found_if(sum.exclusive || sum.reverse, "{}", sum.exclusive ? "exclusive" : "reverse");
}

Finding unsupported_pad_mode(const Candidate& c) {
  const ops::Pad::Mode mode = c.op<ops::Pad>().mode;
  const bool legal = mode == ops::Pad::Mode::kConstant || (mode != ops::Pad::Mode::kWrap && c.input().rank() <= 4);
  return found_if(!legal, "mode {} at rank {}", name_of(mode), c.input().rank());
}

Finding repeated_reflection(const Candidate& c) {
  const auto& pad = c.op<ops::Pad>();
  if (pad.mode != ops::Pad::Mode::kReflect) return std::nullopt;
  for (size_t axis = 0; axis < pad.begin.size(); ++axis) {
    const int64_t amount = std::max(pad.begin[axis], pad.end[axis]);
    const int64_t size = c.input().shape[axis];
    if (amount >= size) return fmt::format("{} on an axis of {}", amount, size);
  }
  return std::nullopt;
}

Finding float_edge_on_outer_axes(const Candidate& c) {
  const auto& pad = c.op<ops::Pad>();
  if (pad.mode != ops::Pad::Mode::kEdge || c.arithmetic != Arithmetic::kFloat) return std::nullopt;
  const auto keeps = [&](size_t axis) { return pad.begin[axis] == 0 && pad.end[axis] == 0; };
  const bool legal = pad.begin.size() == 4 && keeps(0) && keeps(3);
  return found_if(!legal, "pads {} and {}", to_string(pad.begin), to_string(pad.end));
}

Finding batched_gather(const Candidate& c) {
  const int64_t batch_dims = c.op<ops::GatherNd>().batch_dims;
  return found_if(batch_dims > 0, "batch_dims {}", batch_dims);
}

Finding gather_from_unit_axis(const Candidate& c) {
  const int64_t depth = c.input(1).shape.back();
  const bool is_unit = depth > 0 && c.input().shape[c.op<ops::GatherNd>().batch_dims + depth - 1] == 1;
  return found_if(is_unit && c.input(1).elements() > depth, "shape {}", to_string(c.input().shape));
}

Finding unsupported_reduction(const Candidate& c) {
  using enum ops::ScatterReduction;
  const auto* elements = c.node.op.get_if<ops::ScatterElements>();
  const ops::ScatterReduction reduction = elements != nullptr ? elements->reduction : c.op<ops::ScatterNd>().reduction;
  const bool may_accumulate = c.is_quantized() || (elements == nullptr && c.arithmetic == Arithmetic::kFloat);
  const bool legal = reduction == kNone || (may_accumulate && (reduction == kAdd || reduction == kMul));
  return found_if(!legal, "reduction {} in {}", name_of(reduction), name_of(c.arithmetic));
}

Finding changed_encoding(const Candidate& c) {
  if (!c.is_quantized()) return std::nullopt;
  for (const ValueId id : c.tensors()) {
    const std::optional<Encoding>& encoding = c.graph.encoding(id);
    if (encoding && c.data().encoding && encoding != c.data().encoding) {
      return fmt::format("({}) and ({})", to_string(*c.data().encoding), to_string(*encoding));
    }
  }
  return std::nullopt;
}

Finding unsupported_cast(const Candidate& c) {
  using enum DataType;
  const DataType from = c.input().dtype;
  const DataType to = c.output().dtype;
  const bool to_float = to == kFloat32 || to == kFloat16;
  const bool legal = to_float ? from != kUInt8 && (from != kBool || c.input().rank() <= 4) && c.target.has_fp16
                              : to == kInt32 || to == kInt64 || to == kUInt8 || to == kBool || c.output().encoding;
  return found_if(!legal, "{} to {} at rank {} on {}", name_of(from), name_of(to), c.input().rank(), c.target.name);
}

Finding high_rank_int64(const Candidate& c) {
  // int64 enters and leaves the NPU through a Cast, except in a Reshape that copies a graph input to an output. So no
  // other Reshape is checked.
  if (c.label == "Reshape" && !(c.graph.is_input(c.node.input()) && c.graph.is_output(c.node.output())))
    return std::nullopt;
  const bool is_wide = c.input().dtype == DataType::kInt64 || c.output().dtype == DataType::kInt64;
  return found_if(is_wide && c.input().rank() > 4, "rank {}", c.input().rank());
}

constexpr auto kTensorRules = std::to_array<Rule>({
    {.id = "last-axis",
     .ops = "LayerNorm LogSoftmax RmsNorm Softmax TopK",
     .requirement = "The op runs over the last axis",
     .advice = "Move the axis there with a Transpose or a Reshape",
     .check = inner_axis},
    {.id = "softmax-length",
     .ops = "LogSoftmax",
     .requirement = "A float LogSoftmax runs over more than one element",
     .advice = "Check its axis: over one element, every result is 0",
     .check = softmax_of_one,
     .remedy = Remedy::kWorkaround},
    {.id = "norm-parameters",
     .ops = "LayerNorm RmsNorm",
     .requirement = "The scale and the bias have one value for each index of the last axis",
     .advice = "Scale and shift in ops of their own",
     .check = varying_norm_parameters},
    {.id = "batch-norm-constants",
     .ops = "BatchNorm",
     .requirement = "The scale, bias, mean and variance are constants",
     .advice = "Export the model for inference",
     .check = variable_statistics},
    {.id = "group-norm-rank",
     .ops = "GroupNorm",
     .requirement = "GroupNorm has two spatial axes",
     .advice = "Add an axis of size 1",
     .check = group_norm_not_2d,
     .remedy = Remedy::kWorkaround},
    {.id = "norm-epsilon",
     .ops = "InstanceNorm",
     .requirement = "Epsilon is above 0",
     .advice = "Use a small epsilon such as 1e-5",
     .check = nonpositive_epsilon},
    {.id = "lp-norm",
     .ops = "LpNorm",
     .requirement = "LpNormalization has p = 2",
     .advice = "Build it from Abs, ReduceSum and Div",
     .check = other_norm},
    {.id = "lrn-parameters",
     .ops = "Lrn",
     .requirement = "LRN has an odd size, and alpha and beta above 0",
     .advice = "Use an odd size",
     .check = unsupported_lrn},
    {.id = "clip-bounds",
     .ops = "Clip",
     .requirement = "The lower bound is not above the upper",
     .advice = "Swap the bounds: as they are, every result is the upper one",
     .check = crossed_bounds},
    {.id = "hard-sigmoid-slope",
     .ops = "HardSigmoid",
     .requirement = "A 16-bit HardSigmoid's alpha is not negative",
     .advice = "Negate the input instead",
     .check = falling_hard_sigmoid,
     .remedy = Remedy::kWorkaround},
    {.id = "reduce-axes",
     .ops = "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum",
     .requirement = "A reduction has at least one axis",
     .advice = "Remove the op",
     .check = no_reduced_axes},
    {.id = "arg-first-index",
     .ops = "ArgMax ArgMin",
     .requirement = "Of equal elements, the first is chosen",
     .advice = "Set select_last_index to 0",
     .check = last_of_equals},
    {.id = "cumsum-direction",
     .ops = "CumSum",
     .requirement = "A cumulative sum is inclusive and runs forward",
     .advice = "Subtract the input, or reverse it with a Slice",
     .check = unsupported_cumsum},
    {.id = "cumsum-axis",
     .ops = "CumSum",
     .requirement = "An 8-bit or integer cumulative sum runs over the last axis",
     .advice = "Move the axis there with a Transpose",
     .check = narrow_sum_on_inner_axis},
    {.id = "pad-mode",
     .ops = "Pad",
     .requirement = "Padding is constant, or up to rank 4 also reflect or edge",
     .advice = "Build it from Slice and Concat",
     .check = unsupported_pad_mode,
     .remedy = Remedy::kWorkaround},
    {.id = "pad-reflection",
     .ops = "Pad",
     .requirement = "A reflection is shorter than its axis",
     .advice = "Pad in several steps",
     .check = repeated_reflection,
     .remedy = Remedy::kWorkaround},
    {.id = "pad-edge",
     .ops = "Pad",
     .requirement = "Edge padding in float grows only the two middle axes of a rank-4 tensor",
     .advice = "Quantize the op, or build it from Slice and Concat",
     .check = float_edge_on_outer_axes,
     .remedy = Remedy::kWorkaround},
    {.id = "gather-batches",
     .ops = "GatherNd",
     .requirement = "GatherND has no batch dimensions",
     .advice = "Put the batch index into the indices",
     .check = batched_gather},
    {.id = "gather-axis",
     .ops = "GatherNd",
     .requirement = "If GatherND picks several slices, the last axis that it indexes is longer than 1",
     .advice = "Squeeze that axis, and leave out its index",
     .check = gather_from_unit_axis,
     .remedy = Remedy::kWorkaround},
    {.id = "scatter-reduction",
     .ops = "ScatterElements ScatterNd",
     .requirement = "A scatter replaces; it may add or multiply if it is quantized or a float ScatterND",
     .advice = "Scatter into a copy, and combine that elementwise",
     .check = unsupported_reduction},
    {.id = "same-encoding",
     .ops = "ScatterElements SpaceToDepth",
     .requirement = "The op's quantized tensors share one encoding",
     .advice = "Give its inputs and its output one scale and zero point",
     .check = changed_encoding},
    {.id = "cast-types",
     .ops = "Cast",
     .requirement = "A Cast gives int32, uint8 or bool; or, with fp16, float from anything but uint8 and rank-5 bool",
     .advice = "Cast to int32 first",
     .check = unsupported_cast},
    {.id = "cast-int64",
     .ops = "Cast Reshape",
     .requirement = "int64 enters and leaves the NPU at rank 4 or less",
     .advice = "Make the tensor int32, or merge axes with a Reshape",
     .check = high_rank_int64},
});

}  // namespace

std::span<const Rule> tensor_rules() { return kTensorRules; }

}  // namespace npuc
