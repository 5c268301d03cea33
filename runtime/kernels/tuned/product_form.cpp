#include "runtime/kernels/tuned/product_form.h"

#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

constexpr int64_t kLargestInt32 = std::numeric_limits<int32_t>::max();
constexpr int64_t kShortMiddle = 32768;

// With fewer, flushing takes longer than a second plane does.
constexpr int64_t kLeastStepsPerFlush = 8;

template <class T>
bool fits(int64_t least, int64_t most) {
  return least >= std::numeric_limits<T>::min() && most <= std::numeric_limits<T>::max();
}

}  // namespace

std::optional<ProductTypes> ProductTypes::of(const Request& request) {
  const Signature& types = request.signature;
  const std::optional<Format> data = format_of(types.inputs[0]);
  if (!data) return std::nullopt;
  if (std::optional<IntegerProduct> product = integer_product(request.op, types)) {
    return ProductTypes{*data, format_of(types.outputs[0].dtype, product->output), std::move(product->multiplier)};
  }
  if (data->width != Width::kFloat || types.outputs[0].dtype != DataType::kFloat32) return std::nullopt;
  const ops::Bounds clamp = ops::is_weighted(request.op) ? ops::fused_clamp(request.op) : ops::Bounds{};
  return ProductTypes{*data, {.least = clamp.min, .most = clamp.max}};
}

int64_t largest_centered(const Format& format) { return static_cast<int64_t>(std::max(-format.least, format.most)); }

ProductForm ProductForm::for_floats(bool depthwise) {
  return {depthwise ? Arithmetic::kDepthwiseFloat : Arithmetic::kFloat};
}

std::optional<ProductForm> ProductForm::for_integers(const Format& data, const WeightBounds& weights, bool depthwise,
                                                     bool allow_quads) {
  const bool has_bytes = data.width == Width::kByte;
  const bool is_narrow = weights.largest_sum <= kLargestInt32;
  if (allow_quads && has_bytes && is_narrow && !depthwise && fits<int8_t>(weights.least, weights.most)) {
    return ProductForm{Arithmetic::kQuads, {1, 1, data.flip, 0}, data.zero};
  }

  // Bytes are centered as they are widened. Shorts have no room for that, and only move into int16's range.
  const int32_t shift = has_bytes ? data.zero : kShortMiddle;
  ProductForm form{depthwise ? Arithmetic::kDepthwisePairs : Arithmetic::kPairs,
                   {bytes_of(data), 2, data.flip, shift},
                   data.zero - shift};
  const bool fit_whole = fits<int16_t>(weights.least, weights.most);
  if (is_narrow && fit_whole) return form;

  const auto steps_within_int32 = [&](int64_t least, int64_t most) {
    return kLargestInt32 / (2 * (has_bytes ? 255 : kShortMiddle) * std::max({-least, most, int64_t{1}}));
  };
  form.arithmetic = depthwise ? Arithmetic::kDepthwiseWidePairs : Arithmetic::kWidePairs;
  form.steps_per_flush = fit_whole ? steps_within_int32(weights.least, weights.most) : 0;
  if (form.steps_per_flush > kLongestRun) form.steps_per_flush -= form.steps_per_flush % kLongestRun;
  if (form.steps_per_flush >= kLeastStepsPerFlush) return form;

  form.two_planes = true;
  form.steps_per_flush = steps_within_int32(weights.least >> 8, std::max<int64_t>(weights.most >> 8, 255));
  return fits<int16_t>(weights.least >> 8, weights.most >> 8) && form.steps_per_flush > 0 ? std::optional(form)
                                                                                          : std::nullopt;
}

std::vector<Run> ProductForm::cut(const std::vector<Run>& runs) const {
  if (runs.empty()) return runs;
  const int64_t most_steps = is_wide() ? steps_per_flush : std::numeric_limits<int64_t>::max();
  std::vector<Run> result;
  for (const float factor : two_planes ? std::vector<float>{256, 1} : std::vector<float>{1}) {
    int64_t room = most_steps;
    for (Run rest : runs) {
      while (rest.steps > 0) {
        const int64_t wanted = std::min<int64_t>(rest.steps, room);
        const auto steps = static_cast<int32_t>(ceil_div(wanted, ceil_div(wanted, kLongestRun)));
        room -= steps;
        result.push_back({rest.offset, steps, rest.second_offset, room == 0 ? factor : 0});
        rest.offset += 4 * steps;
        rest.steps -= steps;
        if (room == 0) room = most_steps;
      }
    }
    result.back().flush = factor;
  }
  return result;
}

std::string product_name(std::string_view family, const ProductTypes& types, const ProductForm& form,
                         const Host& host) {
  std::string variant = form.is_wide() ? "_wide" : "";
  if (form.two_planes) variant = "_planes";
  if (form.arithmetic == Arithmetic::kQuads) variant = "_quads";
  return kernel_name(fmt::format("{}{}", family, variant), types.data, host);
}

}  // namespace npuc::kernels::tuned
