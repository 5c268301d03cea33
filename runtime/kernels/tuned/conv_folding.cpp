#include "runtime/kernels/tuned/conv_folding.h"

#include <algorithm>
#include <map>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

// With fewer, the weights take longer to make than they save.
constexpr int64_t kLeastPositions = 256;
constexpr int64_t kMostTapInputs = 1 << 14;

// The taps of that many pixels, by their offsets, each with its index.
std::map<Point, int64_t> taps_of_all(const ConvGeometry& geometry, int64_t pixels) {
  std::map<Point, int64_t> all;
  for (const Tap& tap : geometry.phases[0].taps) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      all[{tap.offset[0], tap.offset[1], tap.offset[2] + pixel * geometry.axes[2].input_step}];
    }
  }
  int64_t count = 0;
  for (auto& [offset, index] : all) index = count++;
  return all;
}

// In cycles for a pixel, roughly. A step takes a cycle to load its data, however few its products.
double estimate(const ConvGeometry& geometry, int64_t pixels, const ProductForm& form, const Microkernels& isa) {
  constexpr double kRowCycles = 4;
  constexpr double kVectorCycles = 3;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double vectors = real(ceil_div(pixels * geometry.outputs(), isa.columns / 2));
  const double steps =
      real(ceil_div(std::ssize(taps_of_all(geometry, pixels)) * geometry.inputs(), form.step_inputs()));
  return (steps * std::max(vectors * real(form.kernel(isa).step_cost) / 2, 1.0) + kRowCycles +
          kVectorCycles * vectors) /
         real(pixels);
}

template <class T>
std::vector<T> repeated(const std::vector<T>& values, int64_t times) {
  std::vector<T> result;
  for (int64_t i = 0; i < times; ++i) result.insert(result.end(), values.begin(), values.end());
  return result;
}

// [tap, input, pixel, output]
template <class Stored, class Value>
Tensor folded_weight(const ConvGeometry& geometry, int64_t pixels, std::span<const Value> values) {
  const std::map<Point, int64_t> taps = taps_of_all(geometry, pixels);
  const Shape shape = {std::ssize(taps), geometry.inputs(), pixels, geometry.outputs()};
  std::vector<Stored> folded(element_count(shape));
  for (const Tap& tap : geometry.phases[0].taps) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t index =
          taps.at({tap.offset[0], tap.offset[1], tap.offset[2] + pixel * geometry.axes[2].input_step});
      for (int64_t input = 0; input < shape[1]; ++input) {
        for (int64_t output = 0; output < shape[3]; ++output) {
          folded[((index * shape[1] + input) * pixels + pixel) * shape[3] + output] =
              static_cast<Stored>(values[tap.weights + input * geometry.input_stride + geometry.column_offset(output)]);
        }
      }
    }
  }
  return Tensor::of(shape, folded);
}

}  // namespace

std::optional<FoldedConv> fold_pixels(const ConvGeometry& geometry, ConvWeights& weights, const Tensor* bias,
                                      const ProductTypes& types, const ProductForm& form, const Microkernels& isa) {
  const ConvAxis& width = geometry.axes[2];
  const int64_t outputs = geometry.outputs();
  if (geometry.groups != 1 || geometry.phases.size() != 1 || width.output_step != 1 || 2 * outputs > isa.columns ||
      geometry.positions() < kLeastPositions || form.two_planes || types.epilogue.addend_repeats ||
      geometry.phases[0].taps.empty() || std::ssize(geometry.phases[0].taps) * geometry.inputs() > kMostTapInputs) {
    return std::nullopt;
  }
  constexpr double kLeastGain = 1.1;
  int64_t pixels = 1;
  double least = estimate(geometry, 1, form, isa) / kLeastGain;
  for (int64_t count = 2; count * outputs <= isa.columns; ++count) {
    if (width.output % count != 0) continue;
    if (const double cycles = estimate(geometry, count, form, isa); cycles < least) least = cycles, pixels = count;
  }
  if (pixels == 1) return std::nullopt;

  FoldedConv folded{geometry,
                    types.is_float() ? folded_weight<float>(geometry, pixels, weights.floats())
                                     : folded_weight<int16_t>(geometry, pixels, weights.integers()),
                    std::nullopt, types};
  if (!types.is_float()) folded.weight.type.encoding = Encoding::per_tensor(DataType::kInt16, 1, 0);
  if (bias != nullptr) {
    folded.bias = types.is_float() ? Tensor::of({pixels * outputs}, repeated(bias->to_floats(), pixels))
                                   : Tensor::of({pixels * outputs}, repeated(bias->to_integers(), pixels));
  }
  folded.types.multiplier = repeated(types.multiplier, pixels);

  ConvGeometry& walk = folded.geometry;
  walk.axes[2].input_step *= pixels;
  walk.axes[2].output /= pixels;
  walk.group_outputs = walk.group_stride = walk.input_stride = pixels * outputs;
  walk.output_stride = 1;
  walk.phases[0].taps.clear();
  for (const auto& [offset, index] : taps_of_all(geometry, pixels)) {
    walk.phases[0].taps.push_back({offset, index * walk.inputs() * walk.outputs()});
  }
  return folded;
}

}  // namespace npuc::kernels::tuned
