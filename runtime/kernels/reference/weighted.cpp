#include "core/ir/ops/weighted.h"

#include <algorithm>
#include <cmath>

#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/products.h"
#include "runtime/kernels/reference/table.h"

// A double holds every integer below 2^53, so sums of integers that stay below it are exact in any order. That lets
// the integer forms use the same matrix product as the float ones.
namespace npuc::kernels::reference {
namespace {

template <class T>
void add_bias(const Call& call, T* sums) {
  if (call.inputs.size() < 3) return;
  const Elements<T> bias(call.input(2));
  const int64_t channels = call.output().shape().back();
  for (int64_t start = 0, count = call.output().type->elements(); start < count; start += channels) {
    for (int64_t c = 0; c < channels; ++c) sums[start + c] += bias[c];
  }
}

template <class T>
std::vector<T> biased_sums(const Op& op, const Call& call, const T* data, const T* weight) {
  std::vector<T> sums(call.output().type->elements());
  sum_products(op, call, data, weight, sums.data());
  add_bias(call, sums.data());
  return sums;
}

template <class T>
void store_sums(const Op& op, const Call& call) {
  store(biased_sums(op, call, Elements<T>(call.input(0)).data(), Elements<T>(call.input(1)).data()).data(),
        call.output());
}

double largest_magnitude(const Elements<double>& values, const InputView& view) {
  double largest = 0;
  for (const double value : std::span(values.data(), view.type->elements()))
    largest = std::max(largest, std::abs(value));
  return largest;
}

void on_plain_integers(const Op& op, const Call& call) {
  const Elements<double> data(call.input(0));
  const Elements<double> weight(call.input(1));
  const double largest_product = largest_magnitude(data, call.input(0)) * largest_magnitude(weight, call.input(1));
  const std::vector<double> sums = biased_sums(op, call, data.data(), weight.data());
  if (largest_product * static_cast<double>(call.input(1).type->elements()) <= 0x1p52) {
    store(Ints(sums.begin(), sums.end()).data(), call.output());
    return;
  }
  for (const double estimate : sums) {
    if (call.output().type->dtype == DataType::kInt32 && std::abs(estimate) > 0x1p62) check_int32(estimate);
  }
  store_sums<uint64_t>(op, call);
}

void compute_weighted(const Op& op, const Call& call) {
  const DataType dtype = call.output().type->dtype;
  if (is_integer(dtype)) {
    on_plain_integers(op, call);
  } else if (dtype == DataType::kFloat64 || call.fixed_order) {
    store_sums<double>(op, call);
  } else {
    store_sums<float>(op, call);
  }
  if (op.is<ops::MatMul>() || ops::fused_clamp(op).is_unbounded()) return;
  const ops::Bounds clamp = ops::fused_clamp(op);
  for (float& value : std::span(call.output().as<float>(), call.output().type->elements())) value = clamp.apply(value);
}

std::vector<double> centered_doubles(const InputView& view) {
  const std::vector<int32_t> values = centered_values(view);
  return {values.begin(), values.end()};
}

bool compute_on_integers(const Op& op, const Call& call) {
  const std::optional<IntegerProduct> product = integer_product(op, call.signature());
  if (!product) return false;
  const std::vector<double> sums =
      biased_sums(op, call, centered_doubles(call.input(0)).data(), centered_doubles(call.input(1)).data());
  std::vector<float> steps(sums.size());
  const size_t channels = product->multiplier.size();
  for (size_t start = 0; start < sums.size(); start += channels) {
    for (size_t c = 0; c < channels; ++c)
      steps[start + c] = static_cast<float>(sums[start + c]) * product->multiplier[c];
  }
  store_steps(steps.data(), product->output, call.output());
  return true;
}

template <class Product>
void add_product(Kernels& kernels) {
  kernels.plain.add<Product>([](const Product& op, const Call& call) { compute_weighted(op, call); });
  kernels.integer.add<Product>([](const Product& op, const Call& call) { return compute_on_integers(op, call); });
}

}  // namespace

void add_weighted(Kernels& kernels) {
  add_product<ops::Conv>(kernels);
  add_product<ops::ConvTranspose>(kernels);
  add_product<ops::FullyConnected>(kernels);
  add_product<ops::MatMul>(kernels);
}

}  // namespace npuc::kernels::reference
