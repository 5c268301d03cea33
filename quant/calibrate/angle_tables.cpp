// position x frequency, where only Sin and Cos read it, is looked up instead, as in rotary embeddings:
//   p * f   becomes   T0[d0] + T1[d1] + T2[d2]   where d are p's digits in base 256, and Tk[d] = d * 256^k * f mod 2 pi
// The angle changes by whole turns, and stays within 3 pi, where 16 bits or fp16 hold it. An angle in the thousands has
// no digits left for its fraction of a turn.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "canonicalize/matching.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "quant/calibrate/preparation.h"
#include "quant/calibrate/quantizer.h"

namespace npuc::calibrate {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

constexpr int32_t kBase = 256;
constexpr int32_t kDigits = 3;  // 24 bits, the precision of float32.
constexpr int32_t kRowsPerDigit = 2 * kBase - 1;
constexpr int64_t kMostFrequencies = 512;

bool is_only_an_angle(const Graph& graph, ValueId value) {
  return !graph.is_output(value) && std::ranges::all_of(graph.uses(value), [&](Use use) {
    const Node& reader = graph.node(use.node);
    const bool moves = is_view(reader) || reader.op.is<ops::Concat>() || reader.op.is<ops::Slice>() ||
                       reader.op.is<ops::Expand>() || reader.op.is<ops::Tile>();
    return canonical::is_unary(reader, Unary::kSin) || canonical::is_unary(reader, Unary::kCos) ||
           (moves && is_only_an_angle(graph, reader.output()));
  });
}

// The shapes in which the two operands broadcast to the result, if the node multiplies each element of one with each
// of the other.
std::optional<std::array<Shape, 2>> outer_product_shapes(const Graph& graph, const Node& node) {
  const auto* matmul = node.op.get_if<ops::MatMul>();
  const bool is_linear = node.op.is<ops::FullyConnected>() && ops::fused_clamp(node.op).is_unbounded();
  if (node.inputs.size() != 2 || !(matmul != nullptr || is_linear || canonical::is_binary(node, Binary::kMul)))
    return std::nullopt;
  const Shape& result = graph.shape(node.output());
  std::array<Shape, 2> shapes = {graph.shape(node.input(0)), graph.shape(node.input(1))};
  if (is_linear && shapes[1][1] != 1) return std::nullopt;
  if (is_linear) shapes[1].pop_back();
  if (matmul != nullptr) {
    if (matmul->transpose_a) std::iter_swap(shapes[0].end() - 1, shapes[0].end() - 2);
    if (matmul->transpose_b) std::iter_swap(shapes[1].end() - 1, shapes[1].end() - 2);
    if (shapes[0].back() != 1) return std::nullopt;
  }
  for (Shape& shape : shapes) shape = padded_to_rank(shape, std::ssize(result));
  if (element_count(shapes[0]) * element_count(shapes[1]) != element_count(result)) return std::nullopt;
  return shapes;
}

// The integers, if the value is only their Cast and its views.
std::optional<ValueId> integers_of(const Graph& graph, ValueId value, Patch& patch) {
  const Node* node = canonical::float_producer(graph, value);
  if (node == nullptr) return std::nullopt;
  if (is_view(*node)) {
    const std::optional<ValueId> before = integers_of(graph, node->input(), patch);
    return before ? std::optional(patch.add(node->op, {*before})) : std::nullopt;
  }
  const TensorType& from = graph.type(node->input());
  if (!node->op.is<ops::Cast>() || from.encoding || !is_integer(from.dtype)) return std::nullopt;
  return from.dtype == DataType::kInt32 ? node->input() : patch.add(ops::Cast{DataType::kInt32}, {node->input()});
}

Tensor table_for(const std::vector<float>& frequencies) {
  std::vector<float> angles;
  for (int32_t place = 0; place < kDigits; ++place) {
    for (int32_t digit = 1 - kBase; digit < kBase; ++digit) {
      for (const double frequency : frequencies) {
        const double angle = digit * std::pow(kBase, place) * frequency;
        angles.push_back(static_cast<float>(std::remainder(angle, 2 * std::numbers::pi)));
      }
    }
  }
  return Tensor::of({int64_t{kDigits} * kRowsPerDigit, std::ssize(frequencies)}, angles);
}

// [kDigits, positions]
ValueId rows_for(ValueId positions, Patch& patch) {
  const auto with = [&](Binary kind, ValueId value, int32_t number) {
    return canonical::add_binary(patch, kind, value, patch.constant(Tensor::of({}, std::vector{number})));
  };
  ValueId rest = patch.reshape(positions, {1, patch.type(positions).elements()});
  std::vector<ValueId> rows;
  for (int32_t place = 0; place < kDigits; ++place) {
    const ValueId higher = with(Binary::kDiv, rest, kBase);
    const ValueId digit = canonical::add_binary(patch, Binary::kSub, rest, with(Binary::kMul, higher, kBase));
    rows.push_back(with(Binary::kAdd, digit, place * kRowsPerDigit + kBase - 1));
    rest = higher;
  }
  return patch.add(ops::Concat{0}, rows);
}

// From [positions, frequencies] to the product's shape, in which each axis is of one or of the other.
ValueId interleaved(ValueId angles, const Shape& positions, const Shape& frequencies, Patch& patch) {
  Shape apart;
  Ints axes;
  for (const Shape* shape : {&positions, &frequencies}) {
    for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
      if ((*shape)[axis] == 1) continue;
      apart.push_back((*shape)[axis]);
      axes.push_back(axis);
    }
  }
  Ints order = identity_permutation(std::ssize(axes));
  std::ranges::sort(order, {}, [&](int64_t index) { return axes[index]; });
  return patch.reshape(patch.transpose(patch.reshape(angles, apart), order), broadcast(positions, frequencies));
}

}  // namespace

RewriteResult tabulate_angles(const Graph& graph, const Node& node, const Preparation& preparation) {
  const std::optional<std::array<Shape, 2>> shapes = outer_product_shapes(graph, node);
  const std::optional<canonical::WithConstant> operands =
      shapes ? canonical::split_constant(graph, node) : std::nullopt;
  if (!shapes || !operands || preparation.options->encodings || graph.type(node.output()).elements() == 0 ||
      graph.type(operands->constant).elements() > kMostFrequencies || !is_only_an_angle(graph, node.output()))
    return kNoMatch;
  Patch patch(graph, node);
  const std::optional<ValueId> positions = integers_of(graph, operands->variable, patch);
  if (!positions) return kNoMatch;

  const ValueId table = patch.constant(table_for(graph.constant(operands->constant)->to_floats()));
  const ValueId terms = patch.add(ops::Gather{0}, {table, rows_for(*positions, patch)});
  const ValueId angles = patch.add(ops::Reduce{ops::Reduce::Kind::kSum, {0}}, {terms});
  const size_t slot = operands->constant_first ? 1 : 0;
  patch.replace(node.output(), interleaved(angles, (*shapes)[slot], (*shapes)[1 - slot], patch));
  return patch.say("position x frequency is looked up modulo 2 pi, which its Sin and Cos do not notice");
}

}  // namespace npuc::calibrate
