// HTP writes some ops' outputs in one encoding, whatever the model declares. The op gets that encoding, and a Convert
// leads back to the model's. Overwriting the model's would be cheaper but wrong: a quantizer drops a Relu or a Clip
// whose work the encoding does.

#include <cmath>

#include "core/ir/ops/elementwise.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// Softmax and HardSigmoid need only the range [0, 1], which quantizers cut into 255 or 256 steps.
bool is_acceptable(const Op& op, const Encoding& given, const Encoding& fixed) {
  const auto* unary = op.get_if<ops::Unary>();
  if (unary != nullptr && unary->kind != ops::Unary::Kind::kHardSigmoid) return given == fixed;
  const auto steps = static_cast<float>(given.max());
  return given.zero_point[0] == 0 && std::abs(1 / given.scale[0] - (steps + 0.5F)) <= 0.6F;
}

// HTP's 16-bit Log gives its lowest value for every input unless its output range spans about 4. 4.2 leaves a margin.
constexpr float kFinestLogScale = 4.2F / 65535;

std::optional<Encoding> forced_encoding(const Op& op, const Encoding& given) {
  const auto* unary = op.get_if<ops::Unary>();
  if (unary != nullptr && unary->kind == ops::Unary::Kind::kLog) {
    if (given.dtype != DataType::kUInt16 || !given.round_trips() || given.scale[0] >= kFinestLogScale)
      return std::nullopt;
    const float steps_below_zero = static_cast<float>(given.zero_point[0]) * (given.scale[0] / kFinestLogScale);
    return Encoding::per_tensor(given.dtype, kFinestLogScale, static_cast<int32_t>(std::ceil(steps_below_zero)));
  }
  const std::optional<Encoding> fixed = fixed_output_encoding(op, given.dtype);
  return fixed && !is_acceptable(op, given, *fixed) ? fixed : std::nullopt;
}

}  // namespace

RewriteResult repair_fixed_output(const Graph& graph, const Node& node) {
  const std::optional<Encoding>& given = graph.encoding(node.output());
  if (!given || !given->is_per_tensor()) return kNoMatch;
  const std::optional<Encoding> fixed = forced_encoding(node.op, *given);
  if (!fixed) return kNoMatch;

  Patch patch(graph, node);
  patch.replace(node.output(), patch.convert(patch.add(node.op, node.inputs, fixed), given));
  return patch.say("HTP writes {} with {}; a Convert leads to the model's {}", node.op.label(), to_string(*fixed),
                   to_string(*given));
}

}  // namespace npuc::quant
