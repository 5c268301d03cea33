#include "runtime/kernels/tuned/makers.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {

Format format_of(DataType dtype, const Quantizer& quantizer) {
  const int32_t flip = is_signed_integer(dtype) ? 1 << (8 * size_of(dtype) - 1) : 0;
  return {.width = size_of(dtype) == 1 ? Width::kByte : Width::kShort,
          .flip = flip,
          .zero = quantizer.zero_point + flip,
          .scale = quantizer.scale,
          .least = static_cast<float>(quantizer.min - quantizer.zero_point),
          .most = static_cast<float>(quantizer.max - quantizer.zero_point)};
}

std::optional<Format> format_of(const TensorType& type) {
  if (type.dtype == DataType::kFloat32) return Format{.least = -math::kInfinity, .most = math::kInfinity};
  if (!has_plain_encoding(type)) return std::nullopt;
  const Quantizer quantizer = Quantizer::of(*type.encoding);
  if (quantizer.scale >= kScaleLimit || quantizer.scale <= 1 / kScaleLimit) return std::nullopt;
  return format_of(type.dtype, quantizer);
}

bool is_modest(const ops::Window& window, const Shape& kernel, const Shape& output) {
  const auto all_below = [](const Ints& sizes, int bits) {
    return std::ranges::all_of(sizes, [&](int64_t size) { return size < int64_t{1} << bits; });
  };
  return all_below(window.strides, 16) && all_below(window.dilations, 16) && all_below(kernel, 20) &&
         all_below(window.pads_begin, 20) && all_below(window.pads_end, 20) && all_below(output, 24);
}

std::string kernel_name(std::string_view family, const Format& format, const Host& host) {
  return fmt::format("{}_{}{}_{}", family, format.width == Width::kFloat ? 'f' : 'q', 8 * bytes_of(format),
                     host.microkernels->name);
}

Split Split::of(int64_t items, int64_t elements_in_item, const Host& host) {
  constexpr int64_t kTasksPerThread = 8;
  if (host.threads == 1) return {items, std::max<int64_t>(items, 1)};
  return {items, std::max(ceil_div(kTaskElements, elements_in_item), items / (kTasksPerThread * host.threads))};
}

}  // namespace npuc::kernels::tuned
