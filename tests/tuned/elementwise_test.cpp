#include "core/ir/ops/elementwise.h"

#include <bit>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/support/half.h"
#include "runtime/kernels/tuned/table.h"
#include "tests/tuned/tester.h"

namespace npuc::kernels {
namespace {

using enum DataType;

Tensor special_floats() {
  std::vector<float> values;
  for (const float size : {0.0F, 1e-42F, 0.5F, 1.5F, 2.5F, 3.0F, 88.0F, 127.5F, 3e9F, 3e38F, INFINITY, NAN}) {
    values.insert(values.end(), {size, -size});
  }
  return Tensor::of({std::ssize(values)}, values);
}

std::vector<Op> unary_ops() {
  using enum ops::Unary::Kind;
  std::vector<Op> all = {ops::Convert{}, ops::Clamp{ops::Bounds::relu()}, ops::Clamp{{-1, 0.7F}}, ops::Clamp{{1, -1}}};
  for (const auto kind : {kLeakyRelu, kHardSigmoid, kHardSwish, kSigmoid, kTanh, kGelu, kGeluTanh, kErf, kExp}) {
    all.emplace_back(ops::Unary{kind, 0.2F, 0.5F});
  }
  return all;
}

TEST_P(Tuned, FunctionsOfOneOperand) {
  for (const Op& op : unary_ops()) {
    for (const DataType dtype : kActivationTypes) check(op, {tensor(dtype, {pick(1, 100)})}, dtype);
    check(op, {every_stored_value(type_of(kUInt8, {}))}, kInt8);
    check(op, {tensor(kUInt8, {300})}, kUInt16);
    check(op, {special_floats()}, kFloat32);
  }
  check(ops::Unary{ops::Unary::Kind::kTanh}, {every_stored_value(type_of(kUInt16, {}))}, kUInt8);
  expect_covered({"table_q8", "table_q16", "unary_f32", "unary_q16"});
}

TEST_P(Tuned, ConvertsBetweenAllTypes) {
  for (const DataType to : kActivationTypes) {
    for (const DataType from : kActivationTypes) {
      for (const int64_t count : {1, 7, 33, 17000}) check(ops::Convert{}, {tensor(from, {count})}, to);
    }
    if (to == kFloat32) continue;
    const Tensor special = special_floats();
    check(ops::Convert{}, {special}, special.type.encoded_as(Encoding::per_tensor(to, 1, 3)));
    check(ops::Convert{}, {special}, special.type.encoded_as(Encoding{to, 4, {1}, {2}}));
  }
}

TEST_P(Tuned, QuantizesAsADivisionDoesAroundEveryTie) {
  may_be_reference_ = true;  // For the most extreme scales.
  for (const float scale : {0.1F, 3.0F, 0x1.fffffep-7F, 0x1.000002p3F, 0x1.8p-60F, 0x1.7p59F, 3e-37F, 1e30F}) {
    std::vector<float> values;
    for (int step = -30000; step < 35536; step += std::abs(step) < 300 ? 1 : 17) {
      const auto tie = std::bit_cast<int32_t>((static_cast<float>(step) + 0.5F) * scale);
      for (int32_t bits = tie - 2; bits <= tie + 2; ++bits) values.push_back(std::bit_cast<float>(bits));
    }
    const Tensor input = Tensor::of({std::ssize(values)}, values);
    check(ops::Convert{}, {input}, input.type.encoded_as(Encoding::per_tensor(kUInt16, scale, 30000)));
  }
}

TEST_P(Tuned, FunctionsOfTwoBroadcastOperands) {
  using enum ops::Binary::Kind;
  for (const auto kind : {kAdd, kSub, kMul, kDiv, kMax, kMin, kPrelu}) {
    for (int trial = 0; trial < 40; ++trial) {
      Shape a = {pick(1, 3), pick(1, 4), chance(10) ? 3000 : pick(1, 70)};
      Shape b = a;
      for (size_t axis = 0; axis < a.size(); ++axis) {
        if (chance(3)) (chance(2) ? a : b)[axis] = 1;
      }
      const DataType dtype = kActivationTypes[trial % 5];
      const auto mostly_alike = [&] { return chance(5) ? kActivationTypes[pick(0, 4)] : dtype; };
      check(ops::Binary{kind}, {tensor(dtype, a), tensor(mostly_alike(), chance(8) ? Shape{} : b)}, mostly_alike(),
            pick(1, 2));
    }
    Tensor column = special_floats();
    column.type.shape.push_back(1);
    check(ops::Binary{kind}, {column, special_floats()}, kFloat32);
    check(ops::Binary{kind}, {tensor(kUInt8, {2, 3}), filled({kInt8, {3}, Encoding::per_axis(kInt8, {1, 2, 3}, 0)})},
          kUInt8);
  }
  check(ops::Binary{kPow}, {tensor(kUInt16, {50}), Tensor::of({}, std::vector{2.0F})}, kUInt16);
}

TEST_P(Tuned, RoundsToHalfAsTheReferenceDoes) {
  std::vector<float> values = special_floats().to_floats();
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto exact = std::bit_cast<uint32_t>(half_to_float(bits));
    for (const uint32_t above : {0, 0xFFF, 0x1000, 0x1001}) values.push_back(std::bit_cast<float>(exact + above));
    values.push_back((half_to_float(bits) + half_to_float(bits + 1)) / 2);
  }
  std::vector<float> rounded = values;
  auto* const bytes = reinterpret_cast<std::byte*>(rounded.data());
  const std::byte* const input = bytes;
  halving_kernel(std::ssize(values), {microkernels_, 1})->run({{&input, 1}, {&bytes, 1}}, 0, nullptr);
  for (size_t i = 0; i < values.size(); ++i) {
    const float expected = round_to_half(values[i]);
    if (std::isnan(expected) && std::isnan(rounded[i])) continue;
    ASSERT_EQ(std::bit_cast<uint32_t>(rounded[i]), std::bit_cast<uint32_t>(expected)) << values[i];
  }
}

}  // namespace
}  // namespace npuc::kernels
