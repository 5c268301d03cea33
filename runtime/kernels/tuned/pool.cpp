// Max and average pools, and the Reduces that are one: over adjacent axes, with others after them.
#include "core/ir/ops/pool.h"

#include <algorithm>

#include "core/ir/ops/reduction.h"
#include "core/support/checked.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

// Beyond these a float sum would lose accuracy, and an integer one overflow.
constexpr int64_t kMostFloats = int64_t{1} << 20;
constexpr int64_t kLargestSum = std::numeric_limits<int32_t>::max();

// Where the windows of one output position along an axis fall on the input.
struct Taps {
  int64_t first = 0;
  int64_t count = 1;
  int64_t padded_count = 1;
};

struct PoolAxis {
  int64_t input = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  std::vector<Taps> positions = {{}};
};

struct Pooling {
  enum class Divisor : uint8_t { kOne, kTaps, kPaddedTaps };

  bool maximum = false;
  Divisor divisor = Divisor::kOne;
  int64_t batch = 1;
  int64_t channels = 1;
  std::array<PoolAxis, 3> axes;
};

std::optional<Pooling> pooling_of(const ops::Pool& op, const Shape& input, const Shape& output) {
  if (op.kind == ops::Pool::Kind::kLp || op.indices != ops::Pool::Indices::kNone) return std::nullopt;
  Pooling pooling{.maximum = op.kind == ops::Pool::Kind::kMax, .batch = input[0], .channels = input.back()};
  if (!pooling.maximum)
    pooling.divisor = op.count_include_pad ? Pooling::Divisor::kPaddedTaps : Pooling::Divisor::kTaps;
  const ops::Window& window = op.window;
  for (int64_t i = 0; i < window.rank(); ++i) {
    PoolAxis& axis = pooling.axes[3 - window.rank() + i] = {input[i + 1], window.strides[i], window.dilations[i], {}};
    for (int64_t position = 0; position < output[i + 1]; ++position) {
      const int64_t origin = position * axis.stride - window.pads_begin[i];
      const auto taps_before = [&](int64_t end) {
        return std::min(ceil_div(std::max<int64_t>(end - origin, 0), axis.dilation), op.kernel[i]);
      };
      const int64_t skipped = taps_before(0);
      axis.positions.push_back({origin + skipped * axis.dilation, taps_before(axis.input) - skipped,
                                taps_before(axis.input + window.pads_end[i])});
      if (axis.positions.back().count <= 0) return std::nullopt;
    }
  }
  return pooling;
}

std::optional<Pooling> pooling_of(const ops::Reduce& op, const Shape& input) {
  using Kind = ops::Reduce::Kind;
  if (op.kind != Kind::kSum && op.kind != Kind::kMean && op.kind != Kind::kMax) return std::nullopt;
  if (op.axes.empty() || op.axes.back() - op.axes[0] + 1 != std::ssize(op.axes)) return std::nullopt;
  const std::span<const int64_t> shape = input;
  const int64_t length = element_count(shape.subspan(op.axes[0], op.axes.size()));
  Pooling pooling{op.kind == Kind::kMax, op.kind == Kind::kMean ? Pooling::Divisor::kTaps : Pooling::Divisor::kOne,
                  element_count(shape.first(op.axes[0])), element_count(shape.subspan(op.axes.back() + 1))};
  pooling.axes[2] = {length, 1, 1, {{0, length, length}}};
  return pooling.channels > 1 ? std::optional(pooling) : std::nullopt;
}

int64_t largest_window(const Pooling& pooling) {
  int64_t taps = 1;
  for (const PoolAxis& axis : pooling.axes) taps *= std::ranges::max(axis.positions, {}, &Taps::count).count;
  return taps;
}

// A task is some lines of the output or, if there is only one, some channels.
class PoolKernel final : public Kernel {
 public:
  PoolKernel(Pooling pooling, const Format& input, const Format& output, const Host& host)
      : Kernel(kernel_name("pool", output, host)),
        isa_(*host.microkernels),
        pooling_(std::move(pooling)),
        fold_{pooling_.maximum, input, output, pooling_.maximum && input.width != Width::kFloat && input == output} {
    const auto& [depth, height, width] = pooling_.axes;
    int64_t stride = pooling_.channels * bytes_of(input);
    for (int i = 2; i >= 0; stride *= pooling_.axes[i--].input) fold_.strides[i] = stride * pooling_.axes[i].dilation;
    const int64_t lines = pooling_.batch * std::ssize(depth.positions) * std::ssize(height.positions);
    const int64_t line_taps = std::ssize(width.positions) * largest_window(pooling_);
    lines_ = Split::of(lines, line_taps * pooling_.channels, host);
    channels_ = lines > 1 ? Split{pooling_.channels, pooling_.channels} : Split::of(pooling_.channels, line_taps, host);
    channels_.per_task = round_up(channels_.per_task, isa_.columns);
    tasks_ = lines_.tasks() * channels_.tasks();
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    const auto& [depth, height, width] = pooling_.axes;
    const int64_t pixel = pooling_.channels * bytes_of(fold_.input);
    const int64_t first_byte = channels_.begin(task % channels_.tasks()) * bytes_of(fold_.input);
    const int64_t channels = channels_.count(task % channels_.tasks());
    const int64_t first_line = lines_.begin(task / channels_.tasks());
    for (int64_t line = first_line; line < first_line + lines_.count(task / channels_.tasks()); ++line) {
      const int64_t plane = line / std::ssize(height.positions);
      const Taps& z = depth.positions[plane % depth.positions.size()];
      const Taps& y = height.positions[line % height.positions.size()];
      const int64_t row = (plane / std::ssize(depth.positions) * depth.input + z.first) * height.input + y.first;
      fold_line(z, y, at.inputs[0] + row * width.input * pixel + first_byte,
                at.outputs[0] + line * std::ssize(width.positions) * pixel + first_byte, channels);
    }
  }

 private:
  // Windows that are alike and evenly spaced go to the microkernel together.
  void fold_line(const Taps& z, const Taps& y, const std::byte* from, std::byte* to, int64_t channels) const {
    const PoolAxis& axis = pooling_.axes[2];
    const int64_t pixel = pooling_.channels * bytes_of(fold_.input);
    WindowFold fold = fold_;
    for (int64_t begin = 0, end = 1; begin < std::ssize(axis.positions); begin = end++) {
      const Taps& x = axis.positions[begin];
      const auto continues = [&](const Taps& next) {
        return next.count == x.count && next.padded_count == x.padded_count &&
               next.first == x.first + (end - begin) * axis.stride;
      };
      while (end < std::ssize(axis.positions) && continues(axis.positions[end])) ++end;
      fold.counts = {z.count, y.count, x.count};
      int64_t divisor = pooling_.divisor == Pooling::Divisor::kTaps ? z.count * y.count * x.count : 1;
      if (pooling_.divisor == Pooling::Divisor::kPaddedTaps) divisor = z.padded_count * y.padded_count * x.padded_count;
      fold.multiplier = average_multiplier(fold.input.scale, fold.output.scale, divisor);
      isa_.fold_windows(fold, {from + x.first * pixel, end - begin > 1 ? axis.stride * pixel : 0},
                        {to + begin * pixel, pixel}, {end - begin, channels});
    }
  }

  const Microkernels& isa_;
  Pooling pooling_;
  WindowFold fold_;
  Split lines_;
  Split channels_;
};

}  // namespace

std::unique_ptr<Kernel> make_pool(const Request& request, const Host& host) {
  const auto* pool = request.op.get_if<ops::Pool>();
  const auto* reduce = request.op.get_if<ops::Reduce>();
  if (pool == nullptr && reduce == nullptr) return nullptr;
  const TensorType& data = request.signature.inputs[0];
  const TensorType& result = request.signature.outputs[0];
  const std::optional<Format> input = format_of(data);
  const std::optional<Format> output = format_of(result);
  if (!input || !output || input->width != output->width) return nullptr;
  if (pool != nullptr && !is_modest(pool->window, pool->kernel, result.shape)) return nullptr;

  std::optional<Pooling> pooling =
      pool != nullptr ? pooling_of(*pool, data.shape, result.shape) : pooling_of(*reduce, data.shape);
  if (!pooling) return nullptr;
  const int64_t most_taps = input->width == Width::kFloat ? kMostFloats : kLargestSum >> (8 * bytes_of(*input));
  if (largest_window(*pooling) > most_taps || !std::isfinite(average_multiplier(input->scale, output->scale, 1)))
    return nullptr;
  return std::make_unique<PoolKernel>(std::move(*pooling), *input, *output, host);
}

}  // namespace npuc::kernels::tuned
