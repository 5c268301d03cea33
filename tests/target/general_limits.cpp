#include <limits>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "tests/target/trial.h"

namespace npuc::trials {

std::vector<Limit> general_limits() {
  using enum DataType;
  using enum ops::Unary::Kind;
  const ops::Unary abs{kAbs};
  const ops::Unary neg{kNeg};
  const ops::Binary add{ops::Binary::Kind::kAdd};
  const Shape rank4(4, 2);
  const Shape rank5(5, 2);
  const Operand per_axis = constant(quantized(Encoding::per_axis(kInt8, {1, 2}, 0), {2, 2}));
  const auto with_scale = [](float scale) { return quantized(Encoding::per_tensor(kUInt8, scale, 0), {2}); };
  return {
      {"op", {ops::Unary{kGelu}, {f32({2})}}, {ops::Unary{kErf}, {f32({2})}}, "Erf"},
      {"op",
       {ops::Reduce{ops::Reduce::Kind::kSum, {0}}, {f32({2})}},
       {ops::Reduce{ops::Reduce::Kind::kProd, {0}}, {f32({2})}},
       "ReduceProd"},
      {"type", {ops::Unary{kAsin}, {u8({2})}}, {ops::Unary{kAsin}, {f32({2})}}, "float Asin"},
      {"type", {abs, {plain(kInt64, {2})}}, {neg, {plain(kInt64, {2})}}, "int64 Neg"},
      {"type", {abs, {f32({2})}}, {abs, {plain(kFloat64, {2})}}, "float64 Abs"},
      {"rank", {neg, {u8(rank4)}}, {neg, {u8(rank5)}}, "rank 5, and 8-bit Neg stops at 4"},
      {"rank", {add, {f32({2}), f32(rank5)}}, {add, {f32({2}), f32(Shape(6, 2))}}, "rank 6"},
      {"rank",
       {ops::Gather{}, {f32(rank5), plain(kInt32, {})}},
       {ops::Gather{}, {f32(rank5), plain(kInt32, {1})}},
       "rank 5"},
      {"empty-tensor", {abs, {f32({})}}, {abs, {f32({3, 0})}}, "[3,0]"},
      {"fp16", {abs, {f32({2})}, "v69"}, {abs, {f32({2})}, "v68"}, "in float on v68"},
      {"fp16", {abs, {u8({2})}, "SM8635"}, {abs, {f32({2})}, "SM8635"}, "SM8635"},
      {"fp16", {ops::Convert{}, {f32({2})}, "v68", symmetric(kUInt8)}, {add, {u8({2}), f32({2})}, "v68"}, "Add"},
      {"fp16", {ops::Unary{kSelu}, {u8({2})}}, {ops::Unary{kSelu}, {u8({2})}, "v68"}, "even the quantized op"},
      {"lone-conversion",
       {ops::Convert{}, {u16({2})}, "v73", symmetric(kUInt8), true},
       {ops::Convert{}, {f32({2})}, "v73", symmetric(kUInt8), true},
       "no other op"},
      {"per-tensor", {add, {u8({2, 2}), constant(u8({2, 2}))}}, {add, {u8({2, 2}), per_axis}}, "axis 0"},
      {"per-tensor",
       {ops::FullyConnected{}, {u8({1, 2}), per_axis}},
       {ops::FullyConnected{}, {f32({1, 2}), per_axis}},
       "axis 0"},
      {"scale", {abs, {with_scale(1e36F)}}, {abs, {with_scale(std::numeric_limits<float>::infinity())}}, "scale inf"},
      {"scale", {abs, {with_scale(1e-30F)}}, {abs, {with_scale(0)}}, "scale 0"},
      {"activation-type", {abs, {u8({2})}}, {abs, {quantized(symmetric(kUInt8, 4), {2})}}, "4 bits"},
      {"activation-type", {abs, {u16({2})}}, {abs, {quantized(symmetric(kInt16), {2})}}, "int16"},
      {"activation-widths", {add, {u16({2}), constant(u8({2}))}}, {add, {u16({2}), u8({2})}}, "uint16 and uint8"},
      {"activation-widths",
       {ops::MatMul{}, {u16({2, 2}), u8({2, 2})}},
       {ops::MatMul{}, {u16({2, 2}), u8({2, 2})}, "v73", symmetric(kUInt8)},
       "uint16 and uint8"},
  };
}

}  // namespace npuc::trials
