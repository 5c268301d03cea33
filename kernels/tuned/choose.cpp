#include "kernels/tuned/choose.h"

#include <algorithm>

#include "kernels/evaluate.h"
#include "support/half.h"
#include "support/text.h"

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

}  // namespace

const Microkernels* find_microkernels(std::string_view name) {
  if (name != "auto" && name != "reference") fail_usage("there are no kernels named {}", quote(name));
  return nullptr;
}

std::string_view name_of(const Host& /*host*/) { return "reference"; }

std::unique_ptr<Kernel> choose_kernel(const Request& request, const Host& /*host*/) {
  return std::make_unique<ReferenceKernel>(request);
}

std::unique_ptr<Kernel> halving_kernel(int64_t count, const Host& /*host*/) {
  return std::make_unique<ReferenceHalving>(count);
}

}  // namespace npuc::kernels
