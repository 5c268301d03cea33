// HTP takes an integer Mod through fp16, so it is wrong past 2,048. Its Div, Mul and Sub are exact, and the remainder
// is made of those.
#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

bool may_be_zero(const Tensor* constant) {
  return constant == nullptr || std::ranges::count(constant->to_integers(), 0) > 0;
}

// Turns a remainder with the sign of the dividend into one with the sign of the divisor.
ValueId with_sign_of_divisor(const Graph& graph, const Node& node, Patch& patch, ValueId rest, ValueId divisor) {
  const ValueId zero = add_scalar(patch, 0, patch.type(rest).dtype);
  const Tensor* constant = graph.constant(node.input(1));
  ValueId oriented = rest;
  if (constant == nullptr || std::ranges::min(constant->to_integers()) < 0) {
    oriented = patch.add(ops::Select{}, {add_binary(patch, Kind::kLess, divisor, zero),
                                         add_binary(patch, Kind::kSub, zero, rest), rest});
  }
  return patch.add(ops::Select{}, {add_binary(patch, Kind::kLess, oriented, zero),
                                   add_binary(patch, Kind::kAdd, rest, divisor), rest});
}

RewriteResult rewrite_integer_mod(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!is_binary(&node, Kind::kMod) && !is_binary(&node, Kind::kFMod)) return kNoMatch;
  const TensorType output = graph.type(node.output()).real();
  const bool is_byte = output.dtype == DataType::kUInt8;
  if ((!is_byte && output.dtype != DataType::kInt32 && output.dtype != DataType::kInt64) || output.elements() == 0)
    return kNoMatch;

  Patch patch(graph, node);
  const auto operand = [&](size_t slot) {
    if (!is_byte) return node.input(slot);
    const Tensor* constant = graph.constant(node.input(slot));
    return constant != nullptr ? patch.constant(Tensor::from_integers({DataType::kInt32, constant->type.shape},
                                                                      constant->to_integers()))
                               : patch.add(ops::Cast{DataType::kInt32}, {node.input(slot)});
  };
  const ValueId dividend = operand(0);
  const ValueId divisor = operand(1);
  const ValueId whole = add_binary(patch, Kind::kMul, add_binary(patch, Kind::kDiv, dividend, divisor), divisor);
  ValueId rest = add_binary(patch, Kind::kSub, dividend, whole);
  if (!is_byte && is_binary(&node, Kind::kMod)) rest = with_sign_of_divisor(graph, node, patch, rest, divisor);
  if (may_be_zero(graph.constant(node.input(1)))) {  // ONNX leaves x mod 0 undefined, and the host gives 0.
    const ValueId zero = add_scalar(patch, 0, patch.type(rest).dtype);
    rest = patch.add(ops::Select{}, {add_binary(patch, Kind::kEqual, divisor, zero), zero, rest});
  }
  if (is_byte) rest = patch.add(ops::Cast{DataType::kUInt8}, {rest});
  return patch.replace(node.output(), rest).say("an integer Mod became Div, Mul and Sub");
}

}  // namespace

const Workaround& integer_mod() {
  static constexpr Workaround kWorkaround{.name = "integer-mod", .wheel = "2.7.0", .rewrite = rewrite_integer_mod};
  return kWorkaround;
}

}  // namespace npuc::workarounds
