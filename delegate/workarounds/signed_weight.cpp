// Unsigned weights are miscomputed in blocks, as MatMulNBits has them. With 4 bits, or 16 and per-axis scales, they are
// refused. Symmetric ones become signed. Exact.
#include "core/ir/ops/weighted.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_signed_weight(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!ops::is_weighted(node.op) && !node.op.is<ops::MatMul>()) return kNoMatch;
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || !weight->type.encoding) return kNoMatch;
  Encoding encoding = *weight->type.encoding;
  if (encoding.min() < 0 || !encoding.is_symmetric()) return kNoMatch;
  if (encoding.is_per_tensor() ? encoding.bits >= 8 : encoding.is_per_axis() && encoding.bits == 8) return kNoMatch;

  Ints stored = weight->to_integers();
  for (int64_t& value : stored) value -= encoding.zero_point[0];
  encoding.dtype = encoding.bits > 8 ? DataType::kInt16 : DataType::kInt8;
  encoding.zero_point.assign(encoding.scale.size(), 0);
  Patch patch(graph, node);
  const Tensor result = Tensor::from_integers(weight->type.encoded_as(encoding), stored);
  return with_input(patch, node, 1, patch.constant(result, graph.value_name(node.input(1))))
      .say("the unsigned weight of {} became signed", node.op.label());
}

}  // namespace

const Workaround& signed_weight() {
  static constexpr Workaround kWorkaround{.name = "signed-weight", .wheel = "2.7.0", .rewrite = rewrite_signed_weight};
  return kWorkaround;
}

}  // namespace npuc::workarounds
