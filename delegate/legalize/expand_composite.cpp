// Expands an op that HTP lacks, such as Softsign or ReduceL1, into ops that HTP has. The tensors between them are
// float, so the result is exact up to rounding, and a quantized op becomes a float island rather than a CPU fallback.

#include "canonicalize/matching.h"
#include "core/ir/ops/reduction.h"
#include "delegate/legalize/rewrites.h"

namespace npuc::delegate {
namespace {

using canonical::add_binary;
using canonical::add_floats;

using Binary = ops::Binary::Kind;
using Reduce = ops::Reduce::Kind;
using Unary = ops::Unary::Kind;

ValueId add_unary(Patch& patch, Unary kind, ValueId x) { return patch.add(ops::Unary{kind}, {x}); }

std::optional<ValueId> expand(Patch& patch, const ops::Reduce& reduce, ValueId x) {
  const auto sum = [&](ValueId value) { return patch.add(ops::Reduce{Reduce::kSum, reduce.axes}, {value}); };
  switch (reduce.kind) {
    case Reduce::kL1:
      return sum(add_unary(patch, Unary::kAbs, x));
    case Reduce::kSumSquare:
      return sum(add_binary(patch, Binary::kMul, x, x));
    case Reduce::kLogSum:
      return add_unary(patch, Unary::kLog, sum(x));
    default:
      return std::nullopt;
  }
}

std::optional<ValueId> expand(Patch& patch, const ops::Unary& unary, ValueId x) {
  const auto number = [&](float value) { return add_floats(patch, {}, {value}); };
  switch (unary.kind) {
    case Unary::kSoftsign:
      return add_binary(patch, Binary::kDiv, x,
                        add_binary(patch, Binary::kAdd, add_unary(patch, Unary::kAbs, x), number(1)));
    case Unary::kMish:
      return add_binary(patch, Binary::kMul, x, add_unary(patch, Unary::kTanh, add_unary(patch, Unary::kSoftplus, x)));
    case Unary::kIsInf:
      return add_binary(patch, Binary::kEqual, add_unary(patch, Unary::kAbs, x), number(ops::Bounds::kInfinity));
    case Unary::kAsin: {
      if (patch.type(x).encoding) return std::nullopt;
      const ValueId below = add_binary(patch, Binary::kSub, number(1), x);
      const ValueId squared_cosine =
          add_binary(patch, Binary::kMul, below, add_binary(patch, Binary::kAdd, x, number(1)));
      const ValueId tangent = add_binary(patch, Binary::kDiv, x, add_unary(patch, Unary::kSqrt, squared_cosine));
      return add_unary(patch, Unary::kAtan, tangent);
    }
    case Unary::kCelu: {
      if (!(unary.alpha > 0)) return std::nullopt;
      const ValueId scaled = unary.alpha == 1 ? x : add_binary(patch, Binary::kDiv, x, number(unary.alpha));
      const ValueId elu = patch.add(ops::Unary{Unary::kElu, 1}, {scaled});
      return unary.alpha == 1 ? elu : add_binary(patch, Binary::kMul, elu, number(unary.alpha));
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

RewriteResult expand_composite(const Graph& graph, const Node& node) {
  const auto* reduce = node.op.get_if<ops::Reduce>();
  const auto* unary = node.op.get_if<ops::Unary>();
  if ((reduce == nullptr && unary == nullptr) || graph.type(node.input()).real().dtype != DataType::kFloat32)
    return kNoMatch;
  Patch patch(graph, node);
  const std::optional<ValueId> result =
      reduce != nullptr ? expand(patch, *reduce, node.input()) : expand(patch, *unary, node.input());
  if (!result) return kNoMatch;
  return patch.replace(node.output(), patch.convert(*result, graph.encoding(node.output())))
      .say("{} became its parts", node.op.label());
}

}  // namespace npuc::delegate
