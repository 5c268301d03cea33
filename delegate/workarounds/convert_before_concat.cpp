// On HTP, a Concat that has to requantize an input often does not saturate it, and skips the saturation of a Quantize
// just before it. Such an input gets the result's encoding first. Exact.
#include <optional>
#include <vector>

#include "core/ir/ops/movement.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"
#include "quant/encodings.h"

namespace npuc::workarounds {
namespace {

bool may_saturate(const Graph& graph, ValueId input, const Encoding& result) {
  const Encoding& encoding = *graph.encoding(input);
  const ops::Bounds from = real_range(encoding);
  const ops::Bounds to = real_range(result);
  const float slack = encoding.scale[0] + result.scale[0];  // Each range was moved to put zero on a step.
  const Node* producer = graph.producer(input);
  return from.min < to.min - slack || from.max > to.max + slack ||
         (producer != nullptr && quant::is_quantize(graph, *producer));
}

RewriteResult rewrite_convert_before_concat(const Graph& graph, const Node& node, const Target& /*unused*/) {
  const std::optional<Encoding>& result = graph.encoding(node.output());
  if (!node.op.is<ops::Concat>() || !quant::is_movable(result)) return kNoMatch;
  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    const std::optional<Encoding>& encoding = graph.encoding(input);
    if (encoding != result && quant::is_movable(encoding) && may_saturate(graph, input, *result))
      input = patch.convert(input, result);
  }
  if (inputs == node.inputs) return kNoMatch;
  return patch.rebuild(node, node.op, inputs).say("an input of Concat that may saturate is requantized before it");
}

}  // namespace

const Workaround& convert_before_concat() {
  static constexpr Workaround kWorkaround{
      .name = "convert-before-concat", .wheel = "2.7.0", .rewrite = rewrite_convert_before_concat};
  return kWorkaround;
}

}  // namespace npuc::workarounds
