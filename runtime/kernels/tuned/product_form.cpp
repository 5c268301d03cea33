#include "runtime/kernels/tuned/product_form.h"

#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "runtime/kernels/tuned/shortcut.h"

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
    const Format output = format_of(types.outputs[0].dtype, product->output);
    const bool is_plain = output.width == Width::kByte && output.flip == 0 && product->output.min == 0 &&
                          product->output.max == UINT8_MAX &&
                          std::ranges::all_of(product->multiplier, [](float x) { return std::abs(x) <= 0.5F; });
    return ProductTypes{*data, {output, is_plain}, std::move(product->multiplier)};
  }
  if (data->width != Width::kFloat || types.outputs[0].dtype != DataType::kFloat32) return std::nullopt;
  const ops::Bounds clamp = ops::is_weighted(request.op) ? ops::fused_clamp(request.op) : ops::Bounds{};
  return ProductTypes{*data, {{.least = clamp.min, .most = clamp.max}}};
}

bool ProductTypes::take(const Followers& followers, const Signature& signature, const Microkernels& isa) {
  const TensorType& product = signature.outputs[0];
  const std::optional<Format> stored = format_of(product);
  if (followers.activation) {
    const std::optional<Map> map = followers.is_gate ? Map{Map::Kind::kSilu} : map_of(*followers.activation);
    if (!map || !is_float() || epilogue.product != stored) return false;
    epilogue.activation = *map;
  }
  if (!followers.addend) return true;
  const std::optional<Format> addend = format_of(*followers.addend);
  const std::optional<Format> sum = format_of(followers.sum);
  if (!stored || !addend || !sum || addend->width != stored->width || sum->width != stored->width) return false;
  epilogue.adds = true;
  epilogue.addend_repeats = followers.addend->elements() != product.elements();
  epilogue.addend = *addend;
  epilogue.sum = is_float() ? Format{.least = followers.clamp.min, .most = followers.clamp.max} : *sum;
  epilogue.shortcut = find_shortcut({Combine::Kind::kAdd, *stored, *addend, *sum}, product.elements(), isa);
  return true;
}

int64_t largest_centered(const Format& format) { return static_cast<int64_t>(std::max(-format.least, format.most)); }

ProductForm ProductForm::for_floats(bool depthwise) {
  return {depthwise ? Arithmetic::kDepthwiseFloat : Arithmetic::kFloat};
}

std::optional<ProductForm> ProductForm::for_integers(const Format& data, const WeightBounds& weights, bool depthwise,
                                                     const Microkernels& isa, bool allow_quads) {
  const bool has_bytes = data.width == Width::kByte;
  const bool is_narrow = weights.largest_sum <= kLargestInt32;
  ProductForm quads{depthwise ? Arithmetic::kDepthwiseQuads : Arithmetic::kQuads};
  const GemmKernel& kernel = quads.kernel(isa);
  if (allow_quads && kernel.multiply != nullptr && has_bytes && is_narrow &&
      fits<int8_t>(weights.least, weights.most)) {
    quads.staging = {1, 1, data.flip, kernel.byte_shift};
    quads.staged_zero = data.zero - kernel.byte_shift;
    return quads;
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
  const int64_t most_steps =
      is_wide() ? steps_per_flush / chunk_steps * chunk_steps : std::numeric_limits<int64_t>::max();
  std::vector<Run> result;
  for (const float factor : two_planes ? std::vector<float>{256, 1} : std::vector<float>{1}) {
    int64_t room = most_steps;
    for (Run rest : runs) {
      while (rest.steps > 0) {
        const int64_t wanted = std::min<int64_t>(rest.steps, room);
        const auto steps = static_cast<int32_t>(round_up(ceil_div(wanted, ceil_div(wanted, kLongestRun)), chunk_steps));
        room -= steps;
        result.push_back({rest.offset, steps, room == 0 ? factor : 0});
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
  if (form.has_quads()) variant = "_quads";
  if (form.storage != WeightStorage::kWhole) variant += form.storage == WeightStorage::kBytes ? "_w8" : "_w4";
  return kernel_name(fmt::format("{}{}", family, variant), types.data, host);
}

}  // namespace npuc::kernels::tuned
