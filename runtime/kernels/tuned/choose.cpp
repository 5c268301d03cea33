#include "runtime/kernels/tuned/choose.h"

#include <algorithm>

#include "core/support/half.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(const Request& request)
      : Kernel("reference"), op_(request.op), signature_(request.signature) {}

  void run(const Addresses& at, int64_t /*task*/, std::byte* /*scratch*/) const override {
    std::vector<InputView> inputs(at.inputs.size());
    std::vector<OutputView> outputs(at.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = {&signature_.inputs[i], at.inputs[i]};
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = {&signature_.outputs[i], at.outputs[i]};
    evaluate_into(op_, inputs, outputs);
  }

 private:
  Op op_;
  Signature signature_;
};

class ReferenceHalving final : public Kernel {
 public:
  explicit ReferenceHalving(int64_t count) : Kernel("reference"), count_(count) {}

  void run(const Addresses& at, int64_t /*task*/, std::byte* /*scratch*/) const override {
    const auto* values = reinterpret_cast<const float*>(at.inputs[0]);
    std::transform(values, values + count_, reinterpret_cast<float*>(at.outputs[0]), round_to_half);
  }

 private:
  int64_t count_;
};

bool may_be_tuned(const Request& request, const Host& host) {
  const auto has_empty = [](const Types& types) {
    return std::ranges::any_of(types, [](const TensorType& type) { return type.elements() == 0; });
  };
  return host.microkernels != nullptr && !has_empty(request.signature.inputs) &&
         !has_empty(request.signature.outputs) && request.op.is_layout_bound() == request.op.is_channels_last();
}

}  // namespace

bool is_activation(const Op& op) {
  const std::optional<Map> map = tuned::map_of(op);
  return map && map->kind != Map::Kind::kConvert;
}

std::unique_ptr<Kernel> choose_followed_kernel(const Request& request, const Followers& followers, const Host& host) {
  return may_be_tuned(request, host) ? tuned::make_convolution(request, followers, host) : nullptr;
}

std::unique_ptr<Kernel> choose_kernel(const Request& request, const Host& host) {
  if (may_be_tuned(request, host)) {
    if (std::unique_ptr<Kernel> kernel = tuned::make_convolution(request, {}, host)) return kernel;
    for (const auto make :
         {tuned::make_few_rows, tuned::make_matmul, tuned::make_elementwise, tuned::make_copy, tuned::make_pool,
          tuned::make_rowwise, tuned::make_group_norm, tuned::make_interpolate, tuned::make_arg_reduce,
          tuned::make_row_reduce, tuned::make_gather, tuned::make_logic, tuned::make_cast}) {
      if (std::unique_ptr<Kernel> kernel = make(request, host)) return kernel;
    }
  }
  return std::make_unique<ReferenceKernel>(request);
}

std::unique_ptr<Kernel> halving_kernel(int64_t count, const Host& host) {
  if (host.microkernels == nullptr) return std::make_unique<ReferenceHalving>(count);
  return tuned::make_map({Map::Kind::kHalve}, "halve", count, host);
}

}  // namespace npuc::kernels
