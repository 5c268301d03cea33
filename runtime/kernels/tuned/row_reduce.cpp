// Reduces over the last axes. A piece of a row at a time is read as floats, which hold centered integers exactly.
#include <algorithm>
#include <utility>

#include "core/ir/ops/reduction.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

using Kind = ops::Reduce::Kind;

constexpr int64_t kPiece = 2048;

// A double holds the sum of this many 16-bit values exactly.
constexpr int64_t kLongestRow = int64_t{1} << 36;

// In several chains, which compilers make the lanes of vectors.
template <class Total, class Step, class Join>
Total fold(const float* values, int64_t count, Total total, Total neutral, Step step, Join join) {
  constexpr int kChains = 8;
  int64_t i = 0;
  if (count >= 2 * kChains) {
    std::array<Total, kChains> chains{};
    chains.fill(neutral);
    for (; i + kChains <= count; i += kChains) {
      for (int chain = 0; chain < kChains; ++chain) chains[chain] = step(chains[chain], values[i + chain]);
    }
    for (const Total chain : chains) total = join(total, chain);
  }
  for (; i < count; ++i) total = step(total, values[i]);
  return total;
}

class RowReduceKernel final : public Kernel {
 public:
  RowReduceKernel(Kind kind, const Format& input, const Format& output, Extent extent, const Host& host)
      : Kernel(kernel_name("reduce", output, host)),
        isa_(*host.microkernels),
        kind_(kind),
        read_{.input = input},
        write_{.output = output},
        length_(extent.length),
        rows_(Split::of(extent.rows, length_, host)) {
    if (input.width != Width::kFloat && (kind == Kind::kSum || kind == Kind::kMean)) {
      // Centered integers come in, and steps go out.
      multiplier_ = average_multiplier(std::exchange(read_.input.scale, 1), std::exchange(write_.output.scale, 1),
                                       kind == Kind::kMean ? length_ : 1);
      kind_ = Kind::kSum;
    }
    tasks_ = rows_.tasks();
    scratch_bytes_ = 2 * kPiece * size_of(DataType::kFloat32);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    auto* const results = reinterpret_cast<float*>(scratch) + kPiece;
    const int64_t together = std::max<int64_t>(kPiece / length_, 1);
    const auto read = [&](int64_t first, int64_t count) {
      const std::byte* from = at.inputs[0] + first * bytes_of(read_.input);
      if (read_.input.width == Width::kFloat) return reinterpret_cast<const float*>(from);
      isa_.map(read_, {from, 0}, {scratch, 0}, {1, count});
      return reinterpret_cast<const float*>(scratch);
    };
    for (int64_t row = rows_.begin(task), end = row + rows_.count(task); row < end; row += together) {
      const int64_t rows = std::min(together, end - row);
      if (length_ <= kPiece) {
        const float* values = read(row * length_, rows * length_);
        for (int64_t i = 0; i < rows; ++i) results[i] = result(add(neutral(), values + i * length_, length_));
      } else {
        double total = neutral();
        for (int64_t done = 0; done < length_; done += kPiece) {
          const int64_t count = std::min(kPiece, length_ - done);
          total = add(total, read(row * length_ + done, count), count);
        }
        results[0] = result(total);
      }
      isa_.map(write_, {reinterpret_cast<std::byte*>(results), 0}, {at.outputs[0] + row * bytes_of(write_.output), 0},
               {1, rows});
    }
  }

 private:
  float neutral() const { return kind_ == Kind::kMax ? -math::kInfinity : (kind_ == Kind::kMin ? math::kInfinity : 0); }

  double add(double total, const float* values, int64_t count) const {
    const auto extreme = [&](auto pick) {
      return fold(values, count, static_cast<float>(total), neutral(), pick, pick);
    };
    const auto sum = [&](auto term) {
      return fold(values, count, total, 0.0, [&](double before, double x) { return before + term(x); }, std::plus());
    };
    if (kind_ == Kind::kMax) return extreme([](float a, float b) { return reference::maximum(a, b); });
    if (kind_ == Kind::kMin) return extreme([](float a, float b) { return reference::minimum(a, b); });
    return kind_ == Kind::kSum || kind_ == Kind::kMean ? sum([](double x) { return x; })
                                                       : sum([](double x) { return x * x; });
  }

  float result(double total) const {
    if (kind_ == Kind::kMean) total /= static_cast<double>(length_);
    return static_cast<float>(kind_ == Kind::kL2 ? std::sqrt(total) : total) * multiplier_;
  }

  const Microkernels& isa_;
  Kind kind_;
  Map read_;
  Map write_;
  float multiplier_ = 1;
  int64_t length_;
  Split rows_;
};

}  // namespace

std::unique_ptr<Kernel> make_row_reduce(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::Reduce>();
  if (op == nullptr || op->axes.empty()) return nullptr;
  const TensorType& data = request.signature.inputs[0];
  const TensorType& result = request.signature.outputs[0];
  const std::optional<Format> input = format_of(data);
  const std::optional<Format> output = format_of(result);
  if (!input || !output || (input->width == Width::kFloat) != (output->width == Width::kFloat)) return nullptr;

  // Quantized squares are summed as floats, so their bits would depend on the order.
  const bool squares = op->kind == Kind::kSumSquare || op->kind == Kind::kL2;
  const bool is_simple =
      op->kind == Kind::kSum || op->kind == Kind::kMean || op->kind == Kind::kMax || op->kind == Kind::kMin;
  if (!is_simple && !(squares && input->width == Width::kFloat)) return nullptr;
  const Extent extent{result.elements(), data.elements() / result.elements()};
  const auto first = std::ranges::find_if(op->axes, [&](int64_t axis) { return data.shape[axis] > 1; });
  const bool is_in_rows = first == op->axes.end() || element_count(std::span(result.shape).subspan(*first)) == 1;
  if (!is_in_rows || extent.length > kLongestRow || !std::isfinite(average_multiplier(input->scale, output->scale, 1)))
    return nullptr;
  return std::make_unique<RowReduceKernel>(op->kind, *input, *output, extent, host);
}

}  // namespace npuc::kernels::tuned
