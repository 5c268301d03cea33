#include "core/ir/ops/elementwise.h"

#include <bit>
#include <cmath>

#include "core/ir/ops/conversion.h"
#include "core/support/half.h"
#include "runtime/kernels/tuned/makers.h"
#include "runtime/kernels/tuned/shortcut.h"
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
  for (const auto kind : {kLeakyRelu, kHardSigmoid, kHardSwish, kSigmoid, kTanh, kGelu, kGeluTanh, kErf, kExp, kLog,
                          kSqrt, kReciprocal, kAbs, kNeg}) {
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

TEST_P(Tuned, FunctionsOfFloatsOfEverySize) {
  std::vector<float> values;
  for (float size = 1e-12F; size < 200; size *= size < 0.01F ? 1.3F : 1.002F)
    values.insert(values.end(), {size, -size});
  for (const Op& op : unary_ops()) check(op, {Tensor::of({std::ssize(values)}, values)}, kFloat32);
}

TEST_P(Tuned, ShortcutsGiveTheBitsOfEveryPairOfBytes) {
  Ints firsts(65536);
  Ints seconds(65536);
  for (int64_t i = 0; i < 65536; ++i) firsts[i] = i % 256, seconds[i] = i / 256;
  int found = 0;
  for (int trial = 0; trial < 12; ++trial) {
    const Tensor a = Tensor::from_integers(type_of(kUInt8, {65536}), firsts);
    const Tensor b = Tensor::from_integers(type_of(kUInt8, {65536}), seconds);
    const TensorType result = type_of(kUInt8, {65536});
    using enum ops::Binary::Kind;
    check(ops::Binary{std::array{kAdd, kSub, kMul}[trial % 3]}, {a, b}, result, 2);
    const auto format = [](const TensorType& type, float factor) {
      Format own = tuned::format_of(type).value_or(Format{});
      own.scale *= factor;  // Powers of two make exact ties, which may have no shortcut.
      return own;
    };
    const Combine add{Combine::Kind::kAdd, format(a.type, 0.9137F), format(b.type, 1.0713F), format(result, 1)};
    found += tuned::find_shortcut(add, 65536, *microkernels_).is_found ? 1 : 0;
  }
  EXPECT_GE(found, 6);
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
  for (const DataType dtype : {kFloat32, kUInt16})
    check(ops::Binary{kPow}, {tensor(dtype, {50}), Tensor::of({}, std::vector{2.0F})}, dtype);
}

TEST_P(Tuned, ComparesAndSelects) {
  using enum ops::Binary::Kind;
  const auto any_of = [&](DataType dtype, Shape shape) {
    for (int64_t& size : shape) size = chance(4) ? 1 : size;
    if (dtype != kBool && dtype != kInt32 && dtype != kInt64) return tensor(dtype, shape);
    Ints values(element_count(shape));
    for (int64_t& value : values) value = pick(dtype == kBool ? 0 : -1, 1);
    return Tensor::from_integers({dtype, shape}, values);
  };
  const auto check_as_inferred = [&](const Op& op, const std::vector<Tensor>& inputs) {
    Types types;
    for (const Tensor& input : inputs) types.push_back(input.type);
    check(op, inputs, op.infer(types)[0].encoded_as(op.is<ops::Select>() ? types[1].encoding : std::nullopt), 3);
  };
  for (const DataType dtype : {kFloat32, kInt32, kInt64, kUInt8, kInt16, kBool}) {
    const Shape shape = {2, pick(1, 4), chance(3) ? 1100 : pick(1, 40)};
    for (const auto kind : dtype == kBool
                               ? std::vector{kAnd, kOr, kXor, kEqual}
                               : std::vector{kEqual, kNotEqual, kGreater, kGreaterEqual, kLess, kLessEqual}) {
      check_as_inferred(ops::Binary{kind}, {any_of(dtype, shape), any_of(dtype, shape)});
      check_as_inferred(ops::Select{}, {any_of(kBool, shape), any_of(dtype, shape), any_of(dtype, shape)});
    }
  }
  Tensor column = special_floats();
  column.type.shape.push_back(1);
  for (const auto kind : {kEqual, kNotEqual, kLessEqual})
    check_as_inferred(ops::Binary{kind}, {column, special_floats()});
}

TEST_P(Tuned, Casts) {
  for (const DataType to : {kFloat32, kInt32, kInt64, kUInt8, kBool}) {
    const auto check_cast = [&](const Tensor& input) {
      check(ops::Cast{to}, {input}, TensorType{to, input.type.shape});
    };
    for (const DataType from : {kInt32, kInt64, kUInt8})
      check_cast(Tensor::from_integers({from, {4}}, Ints{0, 1, 77, 255}));
    check_cast(Tensor::from_integers({kBool, {3}}, Ints{1, 0, 1}));
    check_cast(Tensor::of({3}, Ints{-1, 1 << 24 | 1, int64_t{5} << 33 | 3}));
    check_cast(Tensor::of({3}, std::vector{0.9F, 1.5F, 255.9F}));
    for (const float special : special_floats().to_floats()) check_cast(Tensor::of({2}, std::vector{2.0F, special}));
  }
  EXPECT_THROW(result_of(ops::Cast{kInt32, true}, {Tensor::of({1}, Ints{int64_t{1} << 31})}, {kInt32, {1}}), Error);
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
