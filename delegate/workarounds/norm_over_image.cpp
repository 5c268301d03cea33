// HTP miscomputes or refuses a group or instance norm that does not have two spatial axes, or that has a row of half a
// million values. So the norm runs on the same values, reshaped to an image with short enough rows. Exact.
#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/ir/ops/normalization.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kLongestRow = 1 << 15;

// The most rows of equal length that leave the image at least as wide as it is high.
int64_t rows_for_pixels(int64_t pixels) {
  if (pixels <= kLongestRow) return 1;
  auto rows = static_cast<int64_t>(std::sqrt(static_cast<double>(pixels)));
  while (pixels % rows != 0) --rows;
  return rows;
}

RewriteResult rewrite_norm_over_image(const Graph& graph, const Node& node, const Target& /*unused*/) {
  if (!node.op.is<ops::GroupNorm>()) return kNoMatch;
  const TensorType& input = graph.type(node.input());
  const TensorType& output = graph.type(node.output());
  if (input.elements() == 0 || !moves_exactly(input) || !moves_exactly(output)) return kNoMatch;
  if (input.rank() == 4 && std::max(input.shape[2], input.shape[3]) <= kLongestRow) return kNoMatch;
  const int64_t pixels = around_axis(input.shape, 1)[2];
  const int64_t rows = rows_for_pixels(pixels);
  const Shape image = {input.shape[0], input.shape[1], rows, pixels / rows};
  if (image == input.shape) return kNoMatch;

  Patch patch(graph, node);
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = patch.reshape(inputs[0], image);
  return patch
      .replace(node.output(), patch.reshape(patch.add(node.op, std::move(inputs), output.encoding), input.shape))
      .say("a norm of {} runs on {}", to_string(input.shape), to_string(image));
}

}  // namespace

const Workaround& norm_over_image() {
  static constexpr Workaround kWorkaround{
      .name = "norm-over-image", .wheel = "2.7.0", .rewrite = rewrite_norm_over_image};
  return kWorkaround;
}

}  // namespace npuc::workarounds
