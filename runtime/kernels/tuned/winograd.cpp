// A task takes a batch of tiles and some of the panels. runtime/kernels/simd/winograd.h has the method.
#include "runtime/kernels/tuned/winograd.h"

#include <algorithm>

#include "core/support/checked.h"

namespace npuc::kernels::tuned {
namespace {

// What is likely to stay in the second cache.
constexpr int64_t kCachedBytes = 512 << 10;

using Coefficients = std::vector<std::array<double, 3>>;

// What takes three taps to each point. For integers it is 2 or 24 times that, and half as much for the last of six.
Coefficients weight_transform(int64_t side, bool is_float) {
  if (side == 2) {
    const double unit = is_float ? 0.5 : 1;
    return {{2 * unit, 0, 0}, {unit, unit, unit}, {unit, -unit, unit}, {0, 0, 2 * unit}};
  }
  if (!is_float) return {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 12}};
  const double near = kWinogradNear;
  const double far = kWinogradFar;
  const auto at = [](double point, double other) {
    const double weight = 1 / (2 * point * point * (point * point - other * other));
    return std::array{weight, weight * point, weight * point * point};
  };
  return {
      {1 / (near * near * far * far), 0, 0}, at(near, far), at(-near, far), at(far, near), at(-far, near), {0, 0, 1}};
}

// The transformed weights must fit int16, and 4 or 64 times a sum must fit int32.
bool is_exact(int64_t side, const WeightBounds& bounds) {
  const int64_t growth = side == 2 ? 9 : 144;
  return std::max(-bounds.least, bounds.most) * growth <= INT16_MAX &&
         bounds.largest_unbiased_sum < (side == 2 ? 0x1p29 : 0x1p25);
}

// The distances between the taps along the last two axes, if they are a plain 3 x 3 grid.
std::optional<Point> dilations_of(const ConvGeometry& geometry) {
  if (geometry.groups != 1 || geometry.phases.size() != 1 || geometry.phases[0].taps.size() != 9) return std::nullopt;
  const auto has_stride = [](const ConvAxis& axis) { return axis.input_step != 1 || axis.output_step != 1; };
  const ConvAxis& depth = geometry.axes[0];
  if (std::ranges::any_of(geometry.axes, has_stride) || depth.input != 1 || depth.output != 1) return std::nullopt;
  const std::vector<Tap>& taps = geometry.phases[0].taps;
  const Point& first = taps[0].offset;
  const Point dilations = {0, taps[3].offset[1] - first[1], taps[1].offset[2] - first[2]};
  for (int64_t i = 0; i < 9; ++i) {
    const Point offset = {0, first[1] + i / 3 * dilations[1], first[2] + i % 3 * dilations[2]};
    if (taps[i].offset != offset || taps[i].weights != i * geometry.inputs() * geometry.outputs()) return std::nullopt;
  }
  return dilations;
}

// Where each tile's results start along an axis. They are a dilation apart.
Ints tile_starts(const ConvAxis& axis, int64_t dilation, int64_t side) {
  Ints starts;
  for (int64_t phase = 0; phase < std::min(dilation, axis.output); ++phase) {
    for (int64_t start = phase; start < axis.output; start += side * dilation) starts.push_back(start);
  }
  return starts;
}

// In cycles, roughly, for a core that takes two vector products in each.
double estimate(int64_t rows, int64_t points, int64_t inputs, const ConvGeometry& geometry, const ProductForm& form,
                const Microkernels& isa) {
  constexpr double kBytesPerCycle = 12;   // From the last cache or from memory, less what the products hide.
  constexpr double kTransformCycles = 4;  // For a vector of a point,
  constexpr double kPointCycles = 6;      // and for the point itself.
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double vectors = real(ceil_div(geometry.outputs(), isa.columns / 2));
  const double steps = real(ceil_div(inputs, form.step_inputs()));
  const double step_cycles = std::max(real(form.kernel(isa).step_cost) * vectors / 2, 1.0);
  const double bytes = real(points) * steps * vectors * real(2 * isa.columns);
  const double transforms =
      points == 1 ? 0 : kPointCycles + kTransformCycles * (vectors + 2 * steps / real(isa.columns));
  return real(rows * points) * (steps * step_cycles + transforms) +
         std::max(bytes - kCachedBytes, 0.0) / kBytesPerCycle;
}

template <class Packed, class Value>
void transform_weights(std::span<const Value> weights, const Coefficients& transform, int64_t inputs, int64_t outputs,
                       int64_t width, std::byte* panels) {
  using Exact = std::conditional_t<std::is_integral_v<Value>, int32_t, double>;
  constexpr int64_t kTogether = 4 / sizeof(Packed);
  const int64_t size = std::ssize(transform);
  const int64_t point_elements = round_up(inputs, kTogether) * width;
  std::vector<Exact> lines(3 * width);
  for (int64_t first = 0; first < outputs; first += width) {
    const int64_t count = std::min(width, outputs - first);
    auto* const panel = reinterpret_cast<Packed*>(panels) + first / width * size * size * point_elements;
    const auto mix = [&](int64_t point, const auto* from, int64_t stride, auto store) {
      const auto [a, b, c] = transform[point];
      for (int64_t i = 0; i < count; ++i) {
        store(i, static_cast<Exact>(a) * from[i] + static_cast<Exact>(b) * from[stride + i] +
                     static_cast<Exact>(c) * from[2 * stride + i]);
      }
    };
    for (int64_t y = 0; y < size; ++y) {
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t x = 0; x < 3; ++x) {
          mix(y, &weights[(x * inputs + input) * outputs + first], 3 * inputs * outputs,
              [line = &lines[x * width]](int64_t i, Exact value) { line[i] = value; });
        }
        for (int64_t x = 0; x < size; ++x) {
          Packed* const to =
              panel + (y * size + x) * point_elements + input / kTogether * kTogether * width + input % kTogether;
          mix(x, lines.data(), width, [to](int64_t i, Exact value) { to[i * kTogether] = static_cast<Packed>(value); });
        }
      }
    }
  }
}

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const ConvGeometry& geometry, const Point& dilations, int64_t side, const Tensor& weight,
                 ConvWeights& weights, const ProductTypes& types, const ProductForm& form, const Host& host)
      : Kernel(kernel_name(fmt::format("winograd{}", side), types.data, host)),
        gemm_(form.kernel(*host.microkernels)),
        geometry_(geometry),
        dilations_(dilations),
        side_(side),
        width_(host.microkernels->columns),
        staging_(form.staging),
        epilogue_(types.epilogue),
        starts_{tile_starts(geometry.axes[1], dilations[1], side), tile_starts(geometry.axes[2], dilations[2], side)},
        padding_(geometry.inputs() * staging_.from_bytes, static_cast<std::byte>(types.data.zero ^ types.data.flip)),
        packed_(weights.without_panels(geometry, form, width_)) {
    pack(weights, types, form);
    if (types.is_float()) {
      constexpr double kGrowth = 1e5;  // More than the transforms can multiply a product by.
      plain_weights_ = weight.data;
      largest_safe_ =
          static_cast<float>(std::numeric_limits<float>::max() / kGrowth / static_cast<double>(geometry.inputs()) /
                             std::max(weights.bounds().largest_float, 1.0F));
    }

    const int64_t tiles = geometry.batch * std::ssize(starts_[0]) * std::ssize(starts_[1]);
    tiles_ = {tiles, std::min(kBatchRows, round_up(ceil_div(tiles, ceil_div(tiles, kBatchRows)), gemm_.rows))};
    const int64_t panels = ceil_div(geometry.outputs(), width_);
    const int64_t shares = host.threads == 1 ? 1 : ceil_div(int64_t{2} * host.threads, tiles_.tasks());
    panels_ = {panels, round_up(ceil_div(panels, shares), gemm_.panels)};
    tasks_ = tiles_.tasks() * panels_.tasks();

    const int64_t row_bytes = round_up(geometry.inputs() * staging_.to_bytes, 2 * width_);
    for (int64_t tile = 0; tile < tiles_.per_task; ++tile) data_offsets_.push_back(tile * row_bytes);
    point_bytes_ = round_up(tiles_.per_task * row_bytes, 2 * kWinogradPadding) + kWinogradPadding;
    products_offset_ = points() * point_bytes_;
    lists_offset_ = products_offset_ + points() * (gemm_.panels * kBatchRows * 4 * width_ + kWinogradPadding);
    scratch_bytes_ = lists_offset_ + kBatchRows * (points() + side * side) * size_of(DataType::kInt64);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t first = tiles_.begin(task / panels_.tasks());
    const int64_t count = tiles_.count(task / panels_.tasks());
    auto* const offsets = reinterpret_cast<int64_t*>(scratch + lists_offset_);
    auto* const pixels = reinterpret_cast<const std::byte**>(offsets + kBatchRows * side_ * side_);
    for (int64_t i = 0; i < count; ++i)
      locate(first + i, at.inputs[0], pixels + i * points(), offsets + i * side_ * side_);

    const int64_t panel = panels_.begin(task % panels_.tasks());
    const int64_t column = panel * width_;
    const int64_t start = column * bytes_of(epilogue_.product);
    const auto* const plain_weights = reinterpret_cast<const float*>(plain_weights_.data());
    const std::span<const std::byte> ahead = lookahead(first, at.inputs[0]);
    gemm_.winograd({.data_offsets = data_offsets_.data(),
                    .output = at.outputs[0] + start,
                    .addend = epilogue_.adds ? at.inputs.back() + start : nullptr,
                    .columns = std::min(panels_.per_task * width_, geometry_.outputs() - column),
                    .runs = packed_.runs.data(),
                    .run_count = std::ssize(packed_.runs),
                    .heads = packed_.heads.data() + panel * kHeadBytes * width_,
                    .head_bytes = kHeadBytes * width_,
                    .panels = packed_.panels->weights.data() + panel * packed_.panel_bytes,
                    .panel_bytes = packed_.panel_bytes,
                    .epilogue = &epilogue_},
                   {.side = side_,
                    .count = count,
                    .channels = geometry_.inputs(),
                    .pixels = pixels,
                    .output_offsets = offsets,
                    .staging = staging_,
                    .transformed = scratch,
                    .point_bytes = point_bytes_,
                    .products = scratch + products_offset_,
                    .lookahead = ahead.data(),
                    .lookahead_bytes = panel == 0 ? std::ssize(ahead) : 0,
                    .largest_safe = largest_safe_,
                    .weights = plain_weights != nullptr ? plain_weights + column : nullptr,
                    .outputs = geometry_.outputs()});
  }

  std::vector<std::span<const std::byte>> packed_weights() const override {
    return {{packed_.panels->weights.data(), packed_.panels->weights.size()}};
  }

 private:
  int64_t points() const { return (side_ + 2) * (side_ + 2); }

  void pack(ConvWeights& weights, const ProductTypes& types, const ProductForm& form) {
    const int64_t inputs = geometry_.inputs();
    const int64_t outputs = geometry_.outputs();
    const int64_t steps = ceil_div(inputs, form.step_inputs());
    packed_.runs = form.cut({{.steps = static_cast<int32_t>(steps)}});
    packed_.panel_bytes = points() * steps * 4 * width_;
    packed_.panels = ContentKey(weights.key()).add({side_, width_}).shared([&] {
      Panels panels{LargeBuffer(ceil_div(outputs, width_) * packed_.panel_bytes)};
      const Coefficients transform = weight_transform(side_, types.is_float());
      std::byte* const to = panels.weights.data();
      types.is_float() ? transform_weights<float>(weights.floats(), transform, inputs, outputs, width_, to)
                       : transform_weights<int16_t>(weights.integers(), transform, inputs, outputs, width_, to);
      return panels;
    });
  }

  // The input that the tiles a batch later will read, or a line of tiles later if that is further.
  std::span<const std::byte> lookahead(int64_t first_tile, const std::byte* input) const {
    const int64_t line_bytes = geometry_.axes[2].input * std::ssize(padding_);
    const int64_t line_tiles = std::ssize(starts_[1]);
    const int64_t image_tiles = std::ssize(starts_[0]) * line_tiles;
    const int64_t image_bytes = geometry_.axes[1].input * line_bytes;
    const int64_t tile_bytes = ceil_div(side_ * line_bytes, line_tiles);
    const int64_t later = first_tile % image_tiles + std::max(tiles_.per_task, line_tiles);
    const int64_t first = first_tile / image_tiles * image_bytes + later * tile_bytes + line_bytes;
    const int64_t all = geometry_.batch * image_bytes;
    if (dilations_[1] > 1 || all <= kCachedBytes || first >= all) return {};
    return {input + first, static_cast<size_t>(std::min(tiles_.per_task * tile_bytes, all - first))};
  }

  // Lists where a tile reads and writes.
  void locate(int64_t tile, const std::byte* input, const std::byte** pixels, int64_t* offsets) const {
    const ConvAxis& height = geometry_.axes[1];
    const ConvAxis& width = geometry_.axes[2];
    const int64_t band = tile / std::ssize(starts_[1]);
    const int64_t image = band / std::ssize(starts_[0]);
    const int64_t top = starts_[0][band % starts_[0].size()];
    const int64_t left = starts_[1][tile % starts_[1].size()];
    const int64_t from_bytes = std::ssize(padding_);
    const int64_t to_bytes = geometry_.outputs() * bytes_of(epilogue_.product);
    const auto list = [&](int64_t size, int64_t y, int64_t first_x, int64_t lines, int64_t length, auto add) {
      for (const int64_t end = y + size * dilations_[1]; y != end; y += dilations_[1]) {
        const uint64_t inside = y >= 0 && y < lines ? length : 0;
        for (int64_t i = 0, x = first_x, step = dilations_[2]; i < size; ++i, x += step) {
          add(static_cast<uint64_t>(x) < inside, (image * lines + y) * length + x);
        }
      }
    };
    list(side_ + 2, top + height.lowest, left + width.lowest, height.input, width.input,
         [&, padding = padding_.data()](bool is_inside, int64_t pixel) {
           *pixels++ = is_inside ? input + pixel * from_bytes : padding;
         });
    list(side_, top, left, height.output, width.output,
         [&](bool is_inside, int64_t pixel) { *offsets++ = is_inside ? pixel * to_bytes : -1; });
  }

  const GemmKernel& gemm_;
  ConvGeometry geometry_;
  Point dilations_;
  int64_t side_;
  int64_t width_;  // Of a panel.
  Staging staging_;
  Epilogue epilogue_;
  std::array<Ints, 2> starts_;
  std::vector<std::byte> padding_;  // One pixel of it.
  PackedPhase packed_;
  Buffer plain_weights_;
  float largest_safe_ = 0;
  Split tiles_;
  Split panels_;
  Ints data_offsets_;
  int64_t point_bytes_ = 0;
  int64_t products_offset_ = 0;  // In the scratch, after the transformed tiles.
  int64_t lists_offset_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd(const ConvGeometry& geometry, const Tensor& weight, ConvWeights& weights,
                                      const ProductTypes& types, const ProductForm& direct, const Host& host) {
  const Microkernels& isa = *host.microkernels;
  const std::optional<Point> dilations = dilations_of(geometry);
  if (!dilations || host.is_short_of_memory || types.data.width == Width::kShort) return nullptr;
  const WeightBounds bounds = weights.bounds();
  const std::optional<ProductForm> form =
      types.is_float() ? direct : ProductForm::for_integers(types.data, bounds, false, isa, false);
  if (!form || form->kernel(isa).winograd == nullptr || geometry.inputs() * form->staging.to_bytes < 2 * isa.columns)
    return nullptr;
  if (types.is_float() && (weight.type.dtype != DataType::kFloat32 || !std::isfinite(bounds.largest_float)))
    return nullptr;

  constexpr double kLeastGain = 1.1;  // The weights take longer to pack, and more memory.
  double least = estimate(geometry.positions(), 1, 9 * geometry.inputs(), geometry, direct, isa) / kLeastGain;
  int64_t best = 0;
  for (const int64_t side : {2, 4}) {
    const int64_t tiles = geometry.batch * std::ssize(tile_starts(geometry.axes[1], (*dilations)[1], side)) *
                          std::ssize(tile_starts(geometry.axes[2], (*dilations)[2], side));
    const double cycles = estimate(tiles, (side + 2) * (side + 2), geometry.inputs(), geometry, *form, isa);
    if (cycles < least && (types.is_float() || is_exact(side, bounds))) least = cycles, best = side;
  }
  if (best == 0) return nullptr;
  return std::make_unique<WinogradKernel>(geometry, *dilations, best, weight, weights, types, *form, host);
}

}  // namespace npuc::kernels::tuned
