#include "serializer/onnx/block_products.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/ir/ops/weighted.h"

namespace npuc {
namespace {

const Encoding* blocks_of(const Graph& graph, const Node& node) {
  if (node.inputs.size() < 2 || graph.constant(node.input(1)) == nullptr) return nullptr;
  const std::optional<Encoding>& encoding = graph.encoding(node.input(1));
  return encoding && encoding->is_per_block() ? &*encoding : nullptr;
}

// The provider takes a sixteenth of a channel's largest scale as its unit.
bool are_whole_multiples(std::span<const float> scales) {
  const float unit = std::ranges::max(scales) / 16;
  return std::ranges::all_of(scales, [&](float scale) {
    const float multiple = scale / unit;
    return multiple > 0.5F && std::abs(multiple - std::round(multiple)) < 1e-4F;
  });
}

}  // namespace

bool is_integer_block_product(const Graph& graph, const Node& node) {
  const Encoding* weight = blocks_of(graph, node);
  if (weight == nullptr || !node.op.is<ops::FullyConnected>() || node.inputs.size() > 2) return false;
  if (weight->dtype != DataType::kInt8 || weight->bits != 4 || weight->axis != 1 || weight->expansion ||
      !weight->is_symmetric() || graph.uses(node.input(1)).size() > 1)
    return false;
  const auto has_16_bits = [&](ValueId value) {
    return graph.encoding(value) && graph.encoding(value)->dtype == DataType::kUInt16;
  };
  if (!has_16_bits(node.input()) || !has_16_bits(node.output())) return false;

  // The simulator crashes on an odd number of blocks.
  const int64_t inputs = graph.shape(node.input(1))[1];
  if (inputs % (2 * weight->block_size) != 0) return false;
  const auto blocks = static_cast<size_t>(inputs / weight->block_size);
  for (size_t first = 0; first < weight->scale.size(); first += blocks) {
    if (!are_whole_multiples(std::span(weight->scale).subspan(first, blocks))) return false;
  }
  return true;
}

bool wants_integer_blocks(const Graph& graph) {
  bool gains = false;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (blocks_of(graph, node) != nullptr && !node.op.is<ops::FullyConnected>()) return false;
    gains = gains || is_integer_block_product(graph, node);
  }
  return gains;
}

}  // namespace npuc
