// Cast, between the types that masks and indices have.
#include <limits>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

// False if some value does not fit, which leaves its result to the reference.
using Loop = bool (*)(const std::byte* from, std::byte* to, int64_t count);

template <class From, class To>
bool cast(const std::byte* from, std::byte* to, int64_t count) {
  using Stored = std::conditional_t<std::is_same_v<To, bool>, uint8_t, To>;
  const auto* __restrict values = reinterpret_cast<const From*>(from);
  auto* __restrict results = reinterpret_cast<Stored*>(to);
  int32_t misfits = 0;
  for (int64_t i = 0; i < count; ++i) {
    bool fits = true;
    if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      // One more than the largest To, which a float holds exactly.
      constexpr auto kAbove = static_cast<float>(uint64_t{1} << std::numeric_limits<To>::digits);
      if constexpr (std::is_floating_point_v<From>) {
        fits = values[i] >= static_cast<float>(std::numeric_limits<To>::min()) && values[i] < kAbove;
      } else {
        fits = std::in_range<To>(values[i]);
      }
    }
    misfits |= fits ? 0 : 1;
    results[i] = static_cast<To>(fits ? values[i] : From{});
  }
  return misfits == 0;
}

// Calls visit(T{}), or gives null for another type.
template <class Visit>
Loop with_type(DataType dtype, Visit visit) {
  if (dtype == DataType::kFloat32) return visit(float{});
  if (dtype == DataType::kInt32) return visit(int32_t{});
  if (dtype == DataType::kInt64) return visit(int64_t{});
  return dtype == DataType::kUInt8 ? visit(uint8_t{}) : nullptr;
}

// One task, since the reference may fail.
class CastKernel final : public Kernel {
 public:
  CastKernel(Loop loop, const Request& request, const Host& host)
      : Kernel(fmt::format("cast_x{}_{}", 8 * size_of(request.signature.outputs[0].dtype), name_of(host))),
        loop_(loop),
        op_(request.op),
        input_(request.signature.inputs[0]),
        output_(request.signature.outputs[0]) {}

  void run(const Addresses& at, int64_t /*task*/, std::byte* /*scratch*/) const override {
    if (loop_(at.inputs[0], at.outputs[0], output_.elements())) return;
    evaluate_into(op_, std::array{InputView{&input_, at.inputs[0]}}, std::array{OutputView{&output_, at.outputs[0]}});
  }

 private:
  Loop loop_;
  Op op_;
  TensorType input_;
  TensorType output_;
};

}  // namespace

std::unique_ptr<Kernel> make_cast(const Request& request, const Host& host) {
  if (!request.op.is<ops::Cast>()) return nullptr;
  const TensorType& input = request.signature.inputs[0];
  const TensorType& output = request.signature.outputs[0];
  if (input.encoding || output.encoding) return nullptr;
  const Loop loop = with_type(
      input.dtype == DataType::kBool ? DataType::kUInt8 : input.dtype, [&]<class From>(From /*unused*/) -> Loop {
        if (output.dtype == DataType::kBool) return cast<From, bool>;
        return with_type(output.dtype, []<class To>(To /*unused*/) -> Loop { return cast<From, To>; });
      });
  return loop != nullptr ? std::make_unique<CastKernel>(loop, request, host) : nullptr;
}

}  // namespace npuc::kernels::tuned
