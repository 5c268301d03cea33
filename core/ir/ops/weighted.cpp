#include "core/ir/ops/weighted.h"

#include "core/ir/ops/checks.h"
#include "core/support/checked.h"

namespace npuc::ops {
namespace {

void expect_bias_and_clamp(Operands operands, int64_t channels, const Bounds& clamp) {
  if (operands.size() > 2) expect_shape(operands[2], {channels}, "the bias");
  clamp.check();
}

// Checks what both convolutions ask of their operands, and gives the input.
Image expect_convolution(Operands operands, int64_t groups, bool channels_last) {
  expect_count(operands, 2, 3);
  expect_rank(operands[0], 3, 5);
  expect_rank(operands[1], operands[0].rank(), operands[0].rank(), "the weight");
  require(operands[1].elements() > 0, "the weight is empty");
  Image input = Image::of(operands[0], channels_last);
  require(groups >= 1 && input.channels % groups == 0, "{} groups do not divide {} input channels", groups,
          input.channels);
  return input;
}

}  // namespace

void Conv::fields(Fields& field) {
  window.fields(field);
  field("groups", groups);
  clamp.fields(field);
  field("channels_last", channels_last);
}

Types Conv::infer(Operands operands) const {
  const Image input = expect_convolution(operands, groups, channels_last);
  expect_same_dtype(operands);
  if (operands[0].dtype != DataType::kInt32 || !clamp.is_unbounded()) expect_float32(operands);
  const Shape& weight = operands[1].shape;
  const WeightAxes axes = weight_axes(*this, operands[1].rank());
  require(weight[axes.input] == input.channels / groups,
          "the weight is for {} input channels a group, and the input has {}", weight[axes.input],
          input.channels / groups);
  const int64_t channels = weight[axes.output];
  require(channels % groups == 0, "{} groups do not divide {} output channels", groups, channels);
  expect_bias_and_clamp(operands, channels, clamp);
  const Image output{input.batch, channels, window.output_size(input.spatial, kernel_size(weight, channels_last))};
  return {{operands[0].dtype, output.shape(channels_last)}};
}

std::string Conv::qnn_name(const Signature& signature) const {
  const bool depthwise = groups > 1 && groups == Image::of(signature.inputs[0], channels_last).channels &&
                         groups == Image::of(signature.outputs[0], channels_last).channels;
  return fmt::format("{}Conv{}d", depthwise && window.rank() < 3 ? "DepthWise" : "", window.rank());
}

void ConvTranspose::fields(Fields& field) {
  window.fields(field);
  field("output_padding", output_padding);
  field("groups", groups);
  clamp.fields(field);
  field("channels_last", channels_last);
}

Types ConvTranspose::infer(Operands operands) const {
  const Image input = expect_convolution(operands, groups, channels_last);
  expect_float32(operands);
  const Shape& weight = operands[1].shape;
  const WeightAxes axes = weight_axes(*this, operands[1].rank());
  require(weight[axes.input] == input.channels, "the weight is for {} input channels, and the input has {}",
          weight[axes.input], input.channels);
  const Shape kernel = kernel_size(weight, channels_last);
  window.check(kernel);
  expect_list(output_padding, window.rank(), 0, "output_padding");
  expect_list(input.spatial, window.rank(), 1, "the input's spatial size");

  Image output{input.batch, checked_mul(weight[axes.output], groups), {}};
  expect_bias_and_clamp(operands, output.channels, clamp);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t full =
        checked_add(checked_mul(input.spatial[axis] - 1, window.strides[axis]), window.extent(axis, kernel[axis]));
    output.spatial.push_back(checked_add(full, output_padding[axis] - window.pads_begin[axis] - window.pads_end[axis]));
    require(output.spatial.back() > 0, "the pads leave nothing of spatial axis {}", axis);
  }
  return {{DataType::kFloat32, output.shape(channels_last)}};
}

std::string ConvTranspose::qnn_name(const Signature& /*unused*/) const {
  return fmt::format("TransposeConv{}d", window.rank());
}

Types FullyConnected::infer(Operands operands) const {
  expect_count(operands, 2, 3);
  expect_float32(operands);
  expect_rank(operands[0], 1, kMaxRank);
  expect_rank(operands[1], 2, 2, "the weight");
  TensorType result = operands[0];
  const int64_t channels = operands[1].shape[0];
  expect_shape(operands[1], {channels, result.shape.back()}, "the weight");
  expect_bias_and_clamp(operands, channels, clamp);
  result.shape.back() = channels;
  return {result};
}

std::optional<FullyConnected> FullyConnected::follow(const AxisChange& change, Operands /*unused*/) const {
  return change.keeps_last_axis() ? std::optional(*this) : std::nullopt;
}

void MatMul::fields(Fields& field) {
  field("transpose_a", transpose_a);
  field("transpose_b", transpose_b);
}

Types MatMul::infer(Operands operands) const {
  expect_count(operands, 2);
  expect_same_dtype(operands);
  expect_number(operands[0]);
  for (const TensorType& operand : operands) expect_rank(operand, 2, kMaxRank, "an operand");
  const Shape& a = operands[0].shape;
  const Shape& b = operands[1].shape;
  if (a.end()[transpose_a ? -2 : -1] != b.end()[transpose_b ? -1 : -2]) {
    fail("the inner dimensions of {} and {} differ", to_string(a), to_string(b));
  }
  Shape shape = broadcast(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2));
  shape.push_back(a.end()[transpose_a ? -1 : -2]);
  shape.push_back(b.end()[transpose_b ? -2 : -1]);
  return {{operands[0].dtype, shape}};
}

bool is_weighted(const Op& op) { return op.is<Conv>() || op.is<ConvTranspose>() || op.is<FullyConnected>(); }

WeightAxes weight_axes(const Op& op, int64_t weight_rank) {
  if (op.is_channels_last()) return {.output = weight_rank - 1, .input = weight_rank - 2};
  return op.is<ConvTranspose>() ? WeightAxes{.output = 1, .input = 0} : WeightAxes{.output = 0, .input = 1};
}

int64_t channel_axis(const Op& op, int64_t rank) {
  return op.is<FullyConnected>() || op.is_channels_last() ? rank - 1 : 1;
}

int64_t groups_of(const Op& op) {
  if (const auto* conv = op.get_if<Conv>()) return conv->groups;
  return op.is<ConvTranspose>() ? op.get<ConvTranspose>().groups : 1;
}

Bounds fused_clamp(const Op& op) {
  if (const auto* conv = op.get_if<Conv>()) return conv->clamp;
  return op.is<ConvTranspose>() ? op.get<ConvTranspose>().clamp : op.get<FullyConnected>().clamp;
}

Op with_clamp(const Op& op, const Bounds& clamp) {
  const auto clamped = [&](auto copy) {
    copy.clamp = clamp;
    return Op(std::move(copy));
  };
  if (const auto* conv = op.get_if<Conv>()) return clamped(*conv);
  return op.is<ConvTranspose>() ? clamped(op.get<ConvTranspose>()) : clamped(op.get<FullyConnected>());
}

Shape kernel_size(const Shape& weight, bool channels_last) {
  return channels_last ? Shape(weight.begin(), weight.end() - 2) : Shape(weight.begin() + 2, weight.end());
}

int64_t multiply_adds(const Op& op, const Signature& signature) {
  if (const auto* product = op.get_if<MatMul>()) {
    return checked_mul(signature.outputs[0].elements(),
                       signature.inputs[0].shape.end()[product->transpose_a ? -2 : -1]);
  }
  if (!is_weighted(op) || signature.inputs[1].elements() == 0) return 0;
  const TensorType& weight = signature.inputs[1];
  const WeightAxes axes = weight_axes(op, weight.rank());
  if (op.is<ConvTranspose>())
    return checked_mul(signature.inputs[0].elements(), weight.elements() / weight.shape[axes.input]);
  return checked_mul(signature.outputs[0].elements(), weight.elements() / weight.shape[axes.output]);
}

}  // namespace npuc::ops
