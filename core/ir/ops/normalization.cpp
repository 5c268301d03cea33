#include "core/ir/ops/normalization.h"

#include "core/ir/ops/checks.h"

namespace npuc::ops {
namespace {

// Gives the number of channels.
int64_t expect_per_channel_parameters(Operands operands, size_t parameters, bool channels_last) {
  expect_count(operands, 1 + parameters);
  expect_float32(operands);
  const int64_t channels = Image::of(operands[0], channels_last).channels;
  for (const TensorType& parameter : operands.subspan(1)) expect_shape(parameter, {channels}, "a parameter");
  return channels;
}

}  // namespace

void BatchNorm::fields(Fields& field) {
  field("epsilon", epsilon);
  field("channels_last", channels_last);
}

Types BatchNorm::infer(Operands operands) const {
  expect_per_channel_parameters(operands, 4, channels_last);
  return {operands[0]};
}

void GroupNorm::fields(Fields& field) {
  field("groups", groups);
  field("epsilon", epsilon);
  field("channels_last", channels_last);
}

Types GroupNorm::infer(Operands operands) const {
  const int64_t channels = expect_per_channel_parameters(operands, 2, channels_last);
  require(groups >= 1 && groups <= channels && channels % groups == 0, "{} groups do not divide {} channels", groups,
          channels);
  return {operands[0]};
}

std::string GroupNorm::qnn_name(const Signature& signature) const {
  return groups == signature.inputs[1].elements() ? "InstanceNorm" : "GroupNorm";
}

void LayerNorm::fields(Fields& field) {
  field("axis", axis);
  field("epsilon", epsilon);
  field("rms", rms);
}

Types LayerNorm::infer(Operands operands) const {
  expect_count(operands, 2, 3);
  expect_float32(operands);
  expect_axis(axis, operands[0]);
  for (const TensorType& parameter : operands.subspan(1)) {
    if (!broadcasts_to(parameter.shape, operands[0].shape)) {
      fail("a parameter of shape {} does not fit data of shape {}", to_string(parameter.shape),
           to_string(operands[0].shape));
    }
  }
  return {operands[0]};
}

std::optional<LayerNorm> LayerNorm::follow(const AxisChange& change, Operands operands) const {
  if (axis != change.old_rank() - 1 || !change.keeps_last_axis()) return std::nullopt;
  for (const TensorType& parameter : operands.subspan(1)) {
    if (parameter.rank() > 1) return std::nullopt;
  }
  return LayerNorm{change.new_rank() - 1, epsilon, rms};
}

void LpNorm::fields(Fields& field) {
  field("axis", axis);
  field("p", p);
}

Types LpNorm::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_float32(operands);
  expect_axis(axis, operands[0]);
  require(p == 1 || p == 2, "p is {} and must be 1 or 2", p);
  return {operands[0]};
}

std::optional<LpNorm> LpNorm::follow(const AxisChange& change, Operands /*unused*/) const {
  return LpNorm{change.new_axis(axis), p};
}

void Lrn::fields(Fields& field) {
  field("size", size);
  field("alpha", alpha);
  field("beta", beta);
  field("bias", bias);
  field("channels_last", channels_last);
}

Types Lrn::infer(Operands operands) const {
  expect_per_channel_parameters(operands, 0, channels_last);
  expect_list({size}, 1, 1, "size");
  return {operands[0]};
}

}  // namespace npuc::ops
