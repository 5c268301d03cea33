// Relu or Clip after a weighted op becomes that op's clamp. Exact, also through a Q/DQ pair that has the clamp's own
// output encoding, since Q keeps order: Q(clamp(DQ(Q(x)))) = Q(clamp(x)). After any other op, such a clamp goes if the
// encoding already does its work.

#include "canonicalize/matching.h"
#include "canonicalize/rewrites.h"
#include "core/ir/ops/weighted.h"
#include "quant/encodings.h"

namespace npuc::canonical {
namespace {

bool saturation_suffices(const Encoding& encoding, const ops::Bounds& bounds) {
  return encoding.quantize(bounds.min) == encoding.min() && encoding.quantize(bounds.max) == encoding.max();
}

}  // namespace

RewriteResult fuse_clamp(const Graph& graph, const Node& node) {
  const auto* clamp = node.op.get_if<ops::Clamp>();
  const Node* producer = clamp != nullptr ? graph.producer(node.input()) : nullptr;
  if (producer == nullptr) return kNoMatch;
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  const bool keeps_encoding = quant::is_movable(encoding) && graph.encoding(node.input()) == encoding;
  const bool is_sole_reader = graph.sole_reader(node.input()) != nullptr;

  Patch patch(graph, *producer);
  patch.credit(node);
  if (!ops::is_weighted(producer->op)) {
    if (!encoding || !keeps_encoding || !saturation_suffices(*encoding, clamp->bounds)) return kNoMatch;
    // The producer is rebuilt, so that its output carries only the clamp's name.
    const bool can_rebuild = is_sole_reader && producer->outputs.size() == 1;
    patch.replace(node.output(), can_rebuild ? patch.add(producer->op, producer->inputs, encoding) : node.input());
    return patch.say("the output encoding does the work of {}", node.op.label());
  }

  const std::optional<std::string> obstacle = obstacle_between(graph, node.input());
  if (obstacle && !(is_sole_reader && keeps_encoding)) {
    return decline("not fused into {}: {}{}", describe(*producer), *obstacle,
                   is_sole_reader ? ", with another encoding" : "");
  }
  const Op fused = ops::with_clamp(producer->op, ops::fused_clamp(producer->op).then(clamp->bounds));
  return patch.rebuild(node, fused, producer->inputs).say("fused {} into {}", node.op.label(), producer->op.label());
}

}  // namespace npuc::canonical
