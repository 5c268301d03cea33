// ArgMax and ArgMin. A plain encoding keeps order, so they can compare stored values.

#include "core/ir/ops/reduction.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

template <class T>
class ArgReduceKernel final : public Kernel {
 public:
  ArgReduceKernel(const ops::ArgReduce& op, const Shape& shape, const Format& format, const Host& host)
      : Kernel(kernel_name("arg", format, host)),
        op_(op),
        around_(reference::AroundAxis::of(shape, op.axis)),
        flip_(format.flip),
        lines_(Split::of(around_.lines(), around_.length, host)) {
    tasks_ = lines_.tasks();
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    for (int64_t line = lines_.begin(task), end = line + lines_.count(task); line < end; ++line) {
      const int64_t index = find(reinterpret_cast<const T*>(at.inputs[0]) + around_.start_of(line));
      if (op_.index_type == DataType::kInt64) {
        reinterpret_cast<int64_t*>(at.outputs[0])[line] = index;
      } else {
        reinterpret_cast<int32_t*>(at.outputs[0])[line] = static_cast<int32_t>(index);
      }
    }
  }

 private:
  // An integer that is larger for a better value. A NaN is best, and the two zeros are equal.
  int32_t rank(T value) const {
    int32_t rising = 0;
    if constexpr (std::is_integral_v<T>) {
      rising = value ^ flip_;
    } else {
      if (std::isnan(value)) return std::numeric_limits<int32_t>::max();
      const auto size = std::bit_cast<int32_t>(std::abs(value));
      const int32_t sign = std::bit_cast<int32_t>(value) >> 31;
      rising = (size ^ sign) - sign;
    }
    return op_.largest ? rising : -rising;
  }

  // With the position below the rank, one maximum finds both, without a branch to mispredict.
  int64_t find(const T* first) const {
    const uint32_t order = op_.last_index ? 0 : ~uint32_t{0};
    int64_t best = std::numeric_limits<int64_t>::min();
    for (int64_t i = 0; i < around_.length; ++i) {
      best = std::max(best, int64_t{rank(first[i * around_.inner])} << 32 | (static_cast<uint32_t>(i) ^ order));
    }
    return static_cast<uint32_t>(best) ^ order;
  }

  ops::ArgReduce op_;
  reference::AroundAxis around_;
  int32_t flip_;
  Split lines_;
};

}  // namespace

std::unique_ptr<Kernel> make_arg_reduce(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::ArgReduce>();
  if (op == nullptr) return nullptr;
  const Shape& shape = request.signature.inputs[0].shape;
  const std::optional<Format> format = format_of(request.signature.inputs[0]);
  if (!format || shape[op->axis] > std::numeric_limits<int32_t>::max()) return nullptr;
  if (format->width == Width::kByte) return std::make_unique<ArgReduceKernel<uint8_t>>(*op, shape, *format, host);
  if (format->width == Width::kShort) return std::make_unique<ArgReduceKernel<uint16_t>>(*op, shape, *format, host);
  return std::make_unique<ArgReduceKernel<float>>(*op, shape, *format, host);
}

}  // namespace npuc::kernels::tuned
