// Expands a float Mod, which HTP lacks. The remainder of the magnitudes is |a| - |b| floor(|a| / |b|), and the sign is
// applied afterwards. Exact up to the rounding of that product, which is about one unit in the last place of `a`.

#include "canonicalize/matching.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {

RewriteResult expand_float_mod(const Graph& graph, const Node& node, const Target& target) {
  using enum ops::Binary::Kind;
  using Unary = ops::Unary::Kind;
  const bool follows_divisor = canonical::is_binary(node, kMod);
  if (!follows_divisor && !canonical::is_binary(node, kFMod)) return kNoMatch;
  if (!target.has_fp16 || graph.type(node.output()).real().dtype != DataType::kFloat32) return kNoMatch;

  Patch patch(graph, node);
  const auto unary = [&](Unary kind, ValueId x) { return patch.add(ops::Unary{kind}, {x}); };
  const auto binary = [&](ops::Binary::Kind kind, ValueId a, ValueId b) {
    return patch.add(ops::Binary{kind}, {a, b});
  };
  const auto where = [&](ValueId condition, ValueId a, ValueId b) {
    return patch.add(ops::Select{}, {condition, a, b});
  };
  const ValueId zero = canonical::add_floats(patch, {}, {0});
  const ValueId a = unary(Unary::kAbs, node.input(0));
  const ValueId b = unary(Unary::kAbs, node.input(1));

  ValueId rest = binary(kSub, a, binary(kMul, b, unary(Unary::kFloor, binary(kDiv, a, b))));
  rest = where(binary(kLess, rest, zero), binary(kAdd, rest, b), rest);  // The quotient may be rounded either way.
  rest = where(binary(kGreaterEqual, rest, b), binary(kSub, rest, b), rest);
  rest = where(binary(kLess, a, b), node.input(0), binary(kMul, rest, unary(Unary::kSign, node.input(0))));
  if (follows_divisor) {
    const ValueId signs = binary(kMul, unary(Unary::kSign, rest), node.input(1));
    rest = where(binary(kLess, signs, zero), binary(kAdd, rest, node.input(1)), rest);
  }
  return patch.replace(node.output(), patch.convert(rest, graph.encoding(node.output())))
      .say("a float Mod became its parts");
}

}  // namespace npuc::delegate
