// Removes a DQ followed by a Q with the same encoding. Exact. With unequal encodings the pair rounds or saturates, and
// stays as a Convert.

#include "core/ir/ops/conversion.h"
#include "quant/rewrites.h"

namespace npuc::quant {

RewriteResult remove_redundant_convert(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Convert>()) return kNoMatch;
  const std::optional<Encoding>& from = graph.encoding(node.input());
  const std::optional<Encoding>& to = graph.encoding(node.output());
  if (!from || !to) return kNoMatch;
  if (from != to)
    return decline("DQ has {} and Q has {}, so the pair stays as a Convert", to_string(*from), to_string(*to));
  if (!from->round_trips()) return decline("with {}, Q does not undo DQ", to_string(*from));
  return Patch(graph, node).replace(node.output(), node.input()).say("removed a DQ and Q with equal encodings");
}

}  // namespace npuc::quant
