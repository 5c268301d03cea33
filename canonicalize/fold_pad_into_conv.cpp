// Conv(Pad(x)) becomes Conv(x) with wider padding. Exact, because Conv pads with zero itself.

#include "canonicalize/rewrites.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "quant/encodings.h"

namespace npuc::canonical {

RewriteResult fold_pad_into_conv(const Graph& graph, const Node& node) {
  const Node* pad = node.op.is<ops::Conv>() ? graph.producer_if<ops::Pad>(node.input()) : nullptr;
  if (pad == nullptr || graph.type(pad->input()).elements() == 0) return kNoMatch;
  const auto& padding = pad->op.get<ops::Pad>();
  if (padding.mode != ops::Pad::Mode::kConstant || padding.value != 0)
    return decline("{} does not fill with zero", describe(*pad));
  if (padding.begin[0] + padding.begin[1] + padding.end[0] + padding.end[1] > 0)
    return decline("{} pads the batch or the channels", describe(*pad));
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  if (encoding && !quant::is_movable(encoding)) return decline("{} has an unusual encoding", describe(*pad));

  ops::Conv conv = node.op.get<ops::Conv>();
  for (int64_t axis = 0; axis < conv.window.rank(); ++axis) {
    conv.window.pads_begin[axis] += padding.begin[axis + 2];
    conv.window.pads_end[axis] += padding.end[axis + 2];
  }
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = patch.convert(pad->input(), encoding);
  return patch.credit(*pad).rebuild(node, conv, std::move(inputs)).say("folded Pad into Conv");
}

}  // namespace npuc::canonical
