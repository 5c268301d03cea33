#include "quant/block_scales.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

namespace npuc::quant {
namespace {

constexpr int kMostMultiplier = 16;  // So that a 4-bit value times it fits 8 bits.

// The channel scale of which each of these block scales is exactly a small multiple, if there is one.
std::optional<float> common_unit(std::span<const float> scales) {
  const float largest = std::ranges::max(scales);
  for (int multiplier = kMostMultiplier; multiplier > 0; --multiplier) {
    const float quotient = largest / static_cast<float>(multiplier);
    for (const float unit : {quotient, std::nextafter(quotient, 0.0F), std::nextafter(quotient, 2 * largest)}) {
      const auto is_multiple = [&](float scale) { return unit * std::round(scale / unit) == scale; };
      if (std::ranges::all_of(scales, is_multiple)) return unit;
    }
  }
  return std::nullopt;
}

}  // namespace

TensorType with_two_levels(TensorType type) {
  if (!type.encoding) return type;
  Encoding& encoding = *type.encoding;
  if (!encoding.is_per_block() || encoding.expansion || encoding.axis != 1 || encoding.bits != 4 ||
      encoding.min() == 0 || !encoding.is_symmetric() || !encoding.round_trips() || type.elements() == 0)
    return type;

  BlockExpansion expansion{.channel_axis = 0};
  const size_t blocks = encoding.scale.size() / type.shape[0];
  for (size_t first = 0; first < encoding.scale.size(); first += blocks) {
    const std::span<const float> scales = std::span(encoding.scale).subspan(first, blocks);
    const std::optional<float> unit = common_unit(scales);
    if (!unit) return type;
    expansion.channel_scale.push_back(*unit);
    for (const float scale : scales) expansion.multiplier.push_back(static_cast<uint8_t>(std::round(scale / *unit)));
  }
  encoding.expansion = std::move(expansion);
  return type;
}

}  // namespace npuc::quant
