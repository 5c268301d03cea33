// GroupNorm and InstanceNorm. A task takes some groups of one image, and reads them twice, a few pixels at a time.
#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ir/ops/normalization.h"
#include "core/support/checked.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

// A double holds a channel's sum of squares of 16-bit values exactly, and an int64 a group's.
constexpr int64_t kMostPixels = int64_t{1} << 21;
constexpr int64_t kLargestGroup = int64_t{1} << 30;

constexpr int64_t kBlockElements = 4096;
constexpr int64_t kLeastChannels = 32;

class GroupNormKernel final : public Kernel {
 public:
  GroupNormKernel(const ops::GroupNorm& op, const Request& request, const Format& input, const Format& output,
                  const Host& host)
      : Kernel(kernel_name("group_norm", output, host)),
        isa_(*host.microkernels),
        read_{.input = input},
        write_{.output = output},
        scale_(std::exchange(read_.input.scale, 1)),  // So integers are read as their centered values.
        epsilon_(op.epsilon),
        gamma_(request.constants[1]->to_floats()),
        beta_(request.constants[2]->to_floats()),
        channels_(std::ssize(gamma_)),
        group_width_(channels_ / op.groups) {
    const TensorType& data = request.signature.inputs[0];
    pixels_ = data.elements() / data.shape[0] / channels_;
    const int64_t share = round_up(std::max(ceil_div(channels_, host.threads), kLeastChannels), group_width_);
    shares_ = {channels_, std::min(share, channels_)};
    block_ = ceil_div(kBlockElements, shares_.per_task);
    tasks_ = data.shape[0] * shares_.tasks();
    scratch_bytes_ = shares_.per_task * static_cast<int64_t>(2 * sizeof(double) + (3 + block_) * sizeof(float));
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t first = shares_.begin(task % shares_.tasks());
    const int64_t count = shares_.count(task % shares_.tasks());
    const int64_t start = task / shares_.tasks() * pixels_ * channels_ + first;
    const Channels channels(scratch, count);
    float* const values = channels.factor + count;
    const int64_t stride = count * size_of(DataType::kFloat32);
    const auto read = [&](int64_t pixel, int64_t rows) {
      const int64_t size = bytes_of(read_.input);
      isa_.map(read_, {at.inputs[0] + (start + pixel * channels_) * size, channels_ * size},
               {reinterpret_cast<std::byte*>(values), stride}, {rows, count});
    };

    read(0, 1);
    for (int64_t c = 0; c < count; ++c) {
      channels.sum[c] = channels.squares[c] = 0;
      channels.origin[c] = is_float() ? values[c / group_width_ * group_width_] : 0;
    }
    for (int64_t pixel = 0; pixel < pixels_; pixel += block_) {
      const int64_t rows = std::min(block_, pixels_ - pixel);
      read(pixel, rows);
      for (const float* x = values; x < values + rows * count; x += count) channels.add(x, count);
    }
    for (int64_t c = 0; c < count; c += group_width_) settle_group(channels, c);

    const float* gamma = &gamma_[first];
    const float* beta = &beta_[first];
    for (int64_t pixel = 0; pixel < pixels_; pixel += block_) {
      const int64_t rows = std::min(block_, pixels_ - pixel);
      read(pixel, rows);
      for (float* x = values; x < values + rows * count; x += count) {
        for (int64_t c = 0; c < count; ++c) {
          x[c] = (x[c] - channels.origin[c] - channels.mean[c]) * channels.factor[c] * gamma[c] + beta[c];
        }
      }
      const int64_t size = bytes_of(write_.output);
      isa_.map(write_, {reinterpret_cast<const std::byte*>(values), stride},
               {at.outputs[0] + (start + pixel * channels_) * size, channels_ * size}, {rows, count});
    }
  }

 private:
  // A list for each channel of a task. Floats are measured from an origin near their mean, since that may be far larger
  // than their spread.
  struct Channels {
    Channels(std::byte* scratch, int64_t count)
        : sum(reinterpret_cast<double*>(scratch)),
          squares(sum + count),
          origin(reinterpret_cast<float*>(squares + count)),
          mean(origin + count),
          factor(mean + count) {}

    void add(const float* pixel, int64_t count) const {
      for (int64_t c = 0; c < count; ++c) {
        const double x = double{pixel[c]} - origin[c];
        sum[c] += x;
        squares[c] += x * x;
      }
    }

    double* sum;
    double* squares;
    float* origin;
    float* mean;
    float* factor;
  };

  bool is_float() const { return read_.input.width == Width::kFloat; }

  void settle_group(const Channels& channels, int64_t first) const {
    const auto total = [&]<class T>(const double* terms, T zero) {
      return std::accumulate(terms + first, terms + first + group_width_, zero,
                             [](T sum, double term) { return sum + static_cast<T>(term); });
    };
    const int64_t size = pixels_ * group_width_;
    float origin = channels.origin[first];
    Moments moments{};
    if (is_float()) {
      const double offset = total(channels.sum, 0.0) / static_cast<double>(size);
      const double variance = total(channels.squares, 0.0) / static_cast<double>(size) - offset * offset;
      const double mean = origin + offset;
      origin = static_cast<float>(mean);
      moments = {static_cast<float>(mean - origin),
                 static_cast<float>(1 / std::sqrt(std::max(variance, 0.0) + epsilon_))};
    } else {
      moments =
          Moments::of(total(channels.sum, int64_t{0}), total(channels.squares, int64_t{0}), size, scale_, epsilon_);
    }
    std::fill_n(channels.origin + first, group_width_, origin);
    std::fill_n(channels.mean + first, group_width_, moments.mean);
    std::fill_n(channels.factor + first, group_width_, moments.factor);
  }

  const Microkernels& isa_;
  Map read_;
  Map write_;
  float scale_;
  float epsilon_;
  std::vector<float> gamma_;
  std::vector<float> beta_;
  int64_t channels_;
  int64_t group_width_;
  int64_t pixels_ = 0;
  int64_t block_ = 0;  // Pixels that are read at once.
  Split shares_;       // Of the channels.
};

}  // namespace

std::unique_ptr<Kernel> make_group_norm(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::GroupNorm>();
  if (op == nullptr || !request.constants[1] || !request.constants[2]) return nullptr;
  const TensorType& data = request.signature.inputs[0];
  const std::optional<Format> input = format_of(data);
  const std::optional<Format> output = format_of(request.signature.outputs[0]);
  if (!input || !output || (input->width == Width::kFloat) != (output->width == Width::kFloat)) return nullptr;
  const int64_t image = data.elements() / data.shape[0];
  if (image / data.shape.back() > kMostPixels || image / op->groups > kLargestGroup) return nullptr;
  return std::make_unique<GroupNormKernel>(*op, request, *input, *output, host);
}

}  // namespace npuc::kernels::tuned
