// A linear or cubic Resize of the two axes before the last. As in the reference, it resizes along the width and then
// along the height; but it keeps only the few widened lines that it needs at a time.
#include <algorithm>

#include "runtime/kernels/reference/resize.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

using reference::Samples;

constexpr int64_t kLongestAxis = int64_t{1} << 16;
constexpr int64_t kKeptLines = 4;

std::vector<Samples> samples_along(const ops::Resize& op, const Shape& input, size_t axis) {
  std::vector<Samples> samples = reference::resize_samples(op, axis, input[axis]);
  for (int64_t position = std::ssize(samples); position < op.sizes[axis]; ++position)
    samples.push_back({{position, 1}});
  return samples;
}

// line(index) gives that sample's values.
template <class Line>
void blend(const Samples& samples, Line line, int64_t length, float* to) {
  std::fill_n(to, length, 0.0F);
  for (const auto [index, weight] : samples) {
    const float* from = line(index);
    for (int64_t i = 0; i < length; ++i) to[i] += from[i] * weight;
  }
}

// A task is some lines of the output.
class InterpolateKernel final : public Kernel {
 public:
  InterpolateKernel(const ops::Resize& op, const Shape& shape, const Format& input, const Format& output,
                    const Host& host)
      : Kernel(kernel_name("interpolate", output, host)),
        isa_(*host.microkernels),
        read_{.input = input},
        write_{.output = output},
        down_(samples_along(op, shape, shape.size() - 3)),
        across_(samples_along(op, shape, shape.size() - 2)),
        channels_(shape.back()),
        height_(shape.end()[-3]),
        input_length_(shape.end()[-2] * channels_),
        length_(std::ssize(across_) * channels_),
        lines_(Split::of(element_count(op.sizes) / length_, length_, host)) {
    tasks_ = lines_.tasks();
    scratch_bytes_ = (input_length_ + (kKeptLines + 1) * length_) * size_of(DataType::kFloat32);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    auto* const reals = reinterpret_cast<float*>(scratch);
    float* const result = reals + input_length_;
    std::array<int64_t, kKeptLines> kept{};
    kept.fill(-1);
    const auto widened = [&](int64_t line) {
      float* const to = result + (1 + line % kKeptLines) * length_;
      if (kept[line % kKeptLines] == line) return to;
      kept[line % kKeptLines] = line;
      isa_.map(read_, {at.inputs[0] + line * input_length_ * bytes_of(read_.input), 0}, {scratch, 0},
               {1, input_length_});
      for (int64_t x = 0; x < std::ssize(across_); ++x) {
        blend(across_[x], [&](int64_t index) { return reals + index * channels_; }, channels_, to + x * channels_);
      }
      return to;
    };
    for (int64_t line = lines_.begin(task), end = line + lines_.count(task); line < end; ++line) {
      const int64_t top = line / std::ssize(down_) * height_;
      blend(down_[line % down_.size()], [&](int64_t index) { return widened(top + index); }, length_, result);
      isa_.map(write_, {reinterpret_cast<const std::byte*>(result), 0},
               {at.outputs[0] + line * length_ * bytes_of(write_.output), 0}, {1, length_});
    }
  }

 private:
  const Microkernels& isa_;
  Map read_;
  Map write_;
  std::vector<Samples> down_;
  std::vector<Samples> across_;
  int64_t channels_;
  int64_t height_;        // Of the input.
  int64_t input_length_;  // Of a line.
  int64_t length_;
  Split lines_;
};

}  // namespace

std::unique_ptr<Kernel> make_interpolate(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::Resize>();
  if (op == nullptr || op->mode == ops::Interpolation::kNearest) return nullptr;
  if (op->coordinates == ops::Resize::Coordinates::kTfCropAndResize) return nullptr;
  const Shape& shape = request.signature.inputs[0].shape;
  const std::optional<Format> input = format_of(request.signature.inputs[0]);
  const std::optional<Format> output = format_of(request.signature.outputs[0]);
  if (!input || !output || shape.size() < 3) return nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool may_change = axis + 3 == shape.size() || axis + 2 == shape.size();
    const bool stays = op->sizes[axis] == shape[axis] && op->scales[axis] == 1;
    if (may_change ? std::max(op->sizes[axis], shape[axis]) > kLongestAxis : !stays) return nullptr;
  }
  return std::make_unique<InterpolateKernel>(*op, shape, *input, *output, host);
}

}  // namespace npuc::kernels::tuned
