#include "tests/tuned/tester.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/ir/printer.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/simd/microkernels.h"

namespace npuc::kernels {

extern const GemmTable kEmulatedVnniGemms;

namespace {

constexpr size_t kGuard = 256;
constexpr int kPoison = 0xFF;  // NaN as a float, and far from zero as an integer.

float largest_finite(const Tensor& tensor) {
  float largest = 0;
  for (const float value : tensor.to_floats()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// How far each float result may be from the reference's.
std::vector<float> tolerances(const Request& request, const std::vector<Tensor>& inputs, const Tensor& expected) {
  constexpr float kRounding = 0x1p-24F;
  const Op& op = request.op;
  const int64_t count = expected.type.elements();
  const auto for_all = [&](float tolerance) { return std::vector(count, tolerance); };
  // With terms of either sign, a sum of n grows to about sqrt(n) of them, and its n roundings to sqrt(n) of one.
  const auto for_sum = [&](int64_t length, float term) {
    return for_all(4 * static_cast<float>(length + 2) * kRounding * term);
  };
  if (expected.type.dtype != DataType::kFloat32) return for_all(0);
  if (const int64_t products = ops::multiply_adds(op, request.signature)) {
    const float bias = inputs.size() > 2 ? largest_finite(inputs[2]) : 0;
    const int64_t length =
        op.is<ops::ConvTranspose>() ? inputs[1].type.elements() / expected.type.shape.back() : products / count;
    return for_sum(length, std::max(largest_finite(inputs[0]) * largest_finite(inputs[1]), bias));
  }
  if (const auto* pool = op.get_if<ops::Pool>()) return for_sum(element_count(pool->kernel), largest_finite(inputs[0]));
  if (op.is<ops::Reduce>()) {
    const int64_t length = inputs[0].type.elements() / count;
    using enum ops::Reduce::Kind;
    const ops::Reduce::Kind kind = op.get<ops::Reduce>().kind;
    if (kind == kSumSquare || kind == kL2)
      return for_all(2 * kRounding * largest_finite(expected));  // Summed in double.
    if (kind == kMax || kind == kMin) return for_all(0);
    return for_sum(length, largest_finite(inputs[0]) / static_cast<float>(kind == kMean ? length : 1));
  }
  if (op.is<ops::Softmax>() || op.is<ops::LayerNorm>() || op.is<ops::GroupNorm>()) {
    return for_all(2e-5F * std::max(largest_finite(expected), 1.0F));
  }

  using enum ops::Unary::Kind;
  const auto is_one_of = [&](auto... kinds) {
    return op.is<ops::Unary>() && ((op.get<ops::Unary>().kind == kinds) || ...);
  };
  if (!is_one_of(kSigmoid, kTanh, kErf, kGelu, kGeluTanh)) return for_all(0);
  // Both sides are within 3 ulp. A Gelu adds 1 to such a result, so its error goes by its operand.
  std::vector<float> sizes = (is_one_of(kGelu, kGeluTanh) ? inputs[0] : expected).to_floats();
  for (float& size : sizes)
    size = std::isfinite(size) ? 8 * kRounding * std::abs(size) + std::numeric_limits<float>::min() : 0;
  return sizes;
}

// The tasks run backwards, each on spoilt scratch memory, with guards around what they may write.
Tensor run(const Kernel& kernel, const std::vector<Tensor>& inputs, const TensorType& type) {
  std::vector<std::vector<std::byte>> exact;  // Of just their size, for the address sanitizer.
  std::vector<const std::byte*> addresses;
  for (const Tensor& input : inputs) {
    addresses.push_back(exact.emplace_back(input.data.bytes().begin(), input.data.bytes().end()).data());
  }
  const auto guarded = [](int64_t size) {
    MutableBuffer buffer(size + 2 * kGuard);
    std::memset(buffer.data(), kPoison, buffer.size());
    return buffer;
  };
  MutableBuffer output = guarded(type.bytes());
  const MutableBuffer scratch = guarded(kernel.scratch_bytes());
  std::byte* const start = output.data() + kGuard;
  for (int64_t task = kernel.tasks(); task-- > 0;) {
    std::memset(scratch.data() + kGuard, kPoison, kernel.scratch_bytes());
    kernel.run({addresses, {&start, 1}}, task, scratch.data() + kGuard);
  }
  const MutableBuffer intact = guarded(0);
  for (const MutableBuffer* buffer : {&std::as_const(output), &scratch}) {
    EXPECT_EQ(std::memcmp(buffer->data(), intact.data(), kGuard), 0);
    EXPECT_EQ(std::memcmp(buffer->data() + buffer->size() - kGuard, intact.data(), kGuard), 0);
  }
  return {type, std::move(output).freeze().slice(kGuard, type.bytes())};
}

testing::AssertionResult agree(const Tensor& actual, const Tensor& expected, const std::vector<float>& tolerances) {
  if (actual.data == expected.data) return testing::AssertionSuccess();
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerances[i] ||
        (std::isnan(got[i]) && std::isnan(wanted[i])))
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionResult(actual.type.dtype == DataType::kFloat32) << "the stored values differ";
}

const Microkernels* emulated_vnni() {
  const Microkernels* base = find_microkernels("avx512");
#if defined(__x86_64__)
  static const Microkernels kEmulated = with_gemms(*base, "avx512vnni_emulated", kEmulatedVnniGemms);
  return &kEmulated;
#else
  return base;
#endif
}

Types types_of(const std::vector<Tensor>& tensors) {
  Types types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(tensor.type);
  return types;
}

}  // namespace

void Tuned::SetUp() {
  try {
    microkernels_ =
        GetParam() == std::string_view("avx512vnni_emulated") ? emulated_vnni() : find_microkernels(GetParam());
  } catch (const UsageError& error) {
    GTEST_SKIP() << error.what();
  }
}

TensorType Tuned::type_of(DataType dtype, Shape shape) {
  if (is_float(dtype)) return {dtype, std::move(shape)};
  const float steps = chance(2) ? 1 : static_cast<float>(pick(500, 1500)) / 1000;
  Encoding encoding =
      Encoding::per_tensor(dtype, std::ldexp(steps, static_cast<int>(pick(1, 4) - 8 * size_of(dtype))), 0);
  const int64_t extreme = chance(2) ? encoding.min() : encoding.max();
  encoding.zero_point = {static_cast<int32_t>(chance(3) ? extreme : pick(encoding.min(), encoding.max()))};
  return {dtype, std::move(shape), encoding};
}

Tensor Tuned::filled(const TensorType& type) {
  if (!type.encoding) {
    std::vector<float> values(type.elements());
    for (float& value : values) value = static_cast<float>(static_cast<int64_t>(random_() % 20001) - 10000) / 4001;
    return Tensor::from_floats(type, values);
  }
  const int64_t least = type.encoding->min();
  const int64_t most = type.encoding->max();
  Ints values(type.elements());
  for (int64_t& value : values) {
    const auto bits = static_cast<int64_t>(random_() >> 1);
    value = bits % 8 == 0 ? (bits % 16 == 0 ? least : most) : least + bits / 16 % (most - least + 1);
  }
  return Tensor::from_integers(type, values);
}

void Tuned::check(const Op& op, const std::vector<Tensor>& inputs, DataType output, size_t first_constant) {
  const TensorType real = op.infer(types_of(inputs))[0];
  if (is_float(output)) return check(op, inputs, real, first_constant);
  std::vector<float> values = evaluate(op, inputs, {&real, 1})[0].to_floats();
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  values.insert(values.end(), {0, 1e-3F});
  const auto [least, most] = std::ranges::minmax(values);
  Encoding encoding = Encoding::per_tensor(output, 1, 0);
  const float scale = 0.8F * (most - least) / static_cast<float>(encoding.max() - encoding.min());
  encoding.scale = {chance(2) ? scale : std::ldexp(1.0F, std::ilogb(scale))};
  encoding.zero_point = {std::clamp<int32_t>(static_cast<int32_t>(encoding.min() - std::lround(0.8F * least / scale)),
                                             encoding.min(), encoding.max())};
  check(op, inputs, real.encoded_as(encoding), first_constant);
}

void Tuned::check(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output, size_t first_constant) {
  Request request{op, {types_of(inputs), {output}}};
  std::string text = to_string(op);
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    request.constants.push_back(slot >= first_constant ? std::optional(inputs[slot]) : std::nullopt);
    text += " " + to_string(inputs[slot].type);
  }
  const Tensor expected = evaluate(op, inputs, {&output, 1})[0];
  const std::vector<float> allowed = tolerances(request, inputs, expected);
  std::optional<Tensor> on_one_thread;
  for (const int threads : {1, 5}) {
    const std::unique_ptr<Kernel> kernel = choose_kernel(request, {microkernels_, threads});
    SCOPED_TRACE(fmt::format("{} -> {} by {} in {} tasks", text, to_string(output), kernel->name(), kernel->tasks()));
    EXPECT_TRUE(may_be_reference_ || kernel->name() != "reference");
    const Tensor actual = run(*kernel, inputs, output);
    EXPECT_TRUE(agree(actual, expected, allowed));
    if (on_one_thread) {
      EXPECT_TRUE(agree(actual, *on_one_thread, std::vector<float>(allowed.size())));
    }
    on_one_thread = actual;
    kernels_.insert(kernel->name());
  }
}

Tensor Tuned::result_of(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output) {
  Request request{op, {types_of(inputs), {output}}, {inputs.begin(), inputs.end()}};
  request.constants[0].reset();
  const std::unique_ptr<Kernel> kernel = choose_kernel(request, {microkernels_, 1});
  kernels_.insert(kernel->name());
  return run(*kernel, inputs, output);
}

void Tuned::expect_covered(std::initializer_list<std::string_view> prefixes) const {
  for (const std::string_view prefix : prefixes) {
    EXPECT_TRUE(std::ranges::any_of(kernels_, [&](const std::string& name) { return name.starts_with(prefix); }))
        << prefix;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Tuned, testing::ValuesIn(kInstructionSets), Tuned::name_of_set);

}  // namespace npuc::kernels
