#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/shuffle.h"
#include "tests/target/trial.h"

namespace npuc::trials {
namespace {

using enum DataType;
using enum ops::Pad::Mode;
using enum ops::ScatterReduction;

Trial on_matrix(Op op) { return {std::move(op), {f32({4, 4})}}; }
Trial on_image(Op op) { return {std::move(op), {f32({4, 4, 4, 4})}}; }

Trial layer_norm(int64_t axis, const Shape& scale) { return {ops::LayerNorm{axis}, {f32({4, 4}), f32(scale)}}; }

Trial group_norm(const ops::GroupNorm& op, int64_t rank) { return {op, {f32(Shape(rank, 4)), f32({4}), f32({4})}}; }

Trial batch_norm(const Operand& variance) {
  const Operand fixed = constant(f32({4}));
  return {ops::BatchNorm{}, {f32({1, 4, 2, 2}), fixed, fixed, fixed, variance}};
}

Trial hard_sigmoid(float alpha) {
  return {ops::Unary{ops::Unary::Kind::kHardSigmoid, alpha, 0.5F},
          {u16({4})},
          kDefaultTarget,
          Encoding::per_tensor(kUInt16, 1.0F / 65536, 0)};
}

Trial pad(ops::Pad::Mode mode, const Ints& amounts, Operand (*type)(Shape) = u8) {
  return {ops::Pad{amounts, amounts, mode}, {type(Shape(amounts.size(), 4))}};
}

Trial gather_nd(int64_t batch_dims) { return {ops::GatherNd{batch_dims}, {f32({4, 4}), plain(kInt64, {4, 1})}}; }

Trial scatter(Op op, Operand (*type)(Shape)) {
  return {std::move(op), {type({4, 1}), plain(kInt64, {2, 1}), type({2, 1})}};
}

Trial cast(DataType from, DataType to, int64_t rank = 1) { return {ops::Cast{to}, {plain(from, Shape(rank, 2))}}; }

}  // namespace

std::vector<Limit> tensor_limits() {
  const Encoding other = Encoding::per_tensor(kUInt8, 2, 0);
  return {
      {"last-axis", on_matrix(ops::Softmax{1}), on_matrix(ops::Softmax{0}), "axis 0 of a rank-2 tensor"},
      {"last-axis", on_matrix(ops::TopK{1}), on_matrix(ops::TopK{0}), "axis 0"},
      {"last-axis", layer_norm(1, {4}), layer_norm(0, {4}), "axis 0"},
      {"softmax-length", {ops::Softmax{1, true}, {f32({4, 2})}}, {ops::Softmax{1, true}, {f32({4, 1})}}, "one"},
      {"norm-parameters", layer_norm(1, {1, 4}), layer_norm(1, {4, 1}), "[4,1]"},
      {"batch-norm-constants", batch_norm(constant(f32({4}))), batch_norm(f32({4})), "input 4"},
      {"group-norm-rank", group_norm({2}, 4), group_norm({2}, 3), "rank 3"},
      {"norm-epsilon", group_norm({4}, 3), group_norm({4, 0}, 3), "0"},
      {"lp-norm", on_matrix(ops::LpNorm{1, 2}), on_matrix(ops::LpNorm{1, 1}), "p = 1"},
      {"lrn-parameters", on_image(ops::Lrn{3}), on_image(ops::Lrn{2}), "size 2"},
      {"clip-bounds", on_matrix(ops::Clamp{{0, 1}}), on_matrix(ops::Clamp{{1, 0}}), "1 to 0"},
      {"hard-sigmoid-slope", hard_sigmoid(0.2F), hard_sigmoid(-0.2F), "alpha -0.2"},
      {"reduce-axes", on_matrix(ops::Reduce{.axes = {0}}), on_matrix(ops::Reduce{}), "none"},
      {"arg-first-index", on_matrix(ops::ArgReduce{}), on_matrix(ops::ArgReduce{.last_index = true}), "last_index"},
      {"cumsum-direction", on_matrix(ops::CumSum{}), on_matrix(ops::CumSum{.exclusive = true}), "exclusive"},
      {"cumsum-direction", on_matrix(ops::CumSum{}), on_matrix(ops::CumSum{.reverse = true}), "reverse"},
      {"cumsum-axis", {ops::CumSum{1}, {u8({4, 4})}}, {ops::CumSum{0}, {u8({4, 4})}}, "axis 0"},
      {"cumsum-axis", {ops::CumSum{0}, {u16({4, 4})}}, {ops::CumSum{0}, {plain(kInt64, {4, 4})}}, "axis 0"},
      {"pad-mode", pad(kEdge, {1}), pad(kWrap, {1}), "wrap"},
      {"pad-mode", pad(kReflect, Ints(4, 1)), pad(kReflect, Ints(5, 1)), "rank 5"},
      {"pad-reflection", pad(kReflect, {3}), pad(kReflect, {4}), "4 on an axis of 4"},
      {"pad-edge", pad(kEdge, {0, 1, 1, 0}, f32), pad(kEdge, {0, 0, 1, 1}, f32), "[0,0,1,1]"},
      {"gather-batches", gather_nd(0), gather_nd(1), "batch_dims 1"},
      {"gather-axis", gather_nd(0), {ops::GatherNd{}, {f32({1, 4}), plain(kInt64, {4, 1})}}, "[1,4]"},
      {"scatter-reduction", scatter(ops::ScatterNd{kAdd}, f32), scatter(ops::ScatterNd{kMax}, f32), "max"},
      {"scatter-reduction", scatter(ops::ScatterElements{0, kAdd}, u8), scatter(ops::ScatterElements{0, kAdd}, f32),
       "add in float"},
      {"same-encoding",
       {ops::SpaceToDepth{2}, {u8({1, 1, 2, 2})}},
       {ops::SpaceToDepth{2}, {u8({1, 1, 2, 2})}, "v73", other},
       "scale 2"},
      {"cast-types", cast(kInt32, kFloat32), cast(kUInt8, kFloat32), "uint8 to float32"},
      {"cast-types", cast(kInt32, kUInt8), cast(kInt32, kInt8), "int32 to int8"},
      {"cast-int64", cast(kInt64, kInt32, 4), cast(kInt64, kInt32, 5), "rank 5"},
  };
}

}  // namespace npuc::trials
