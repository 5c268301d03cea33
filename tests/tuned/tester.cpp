#include "tests/tuned/tester.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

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

bool sums(const Op& op) {
  return ops::is_weighted(op) || op.is<ops::MatMul>() || op.is<ops::Pool>() || op.is<ops::Reduce>() ||
         op.is<ops::Softmax>() || op.is<ops::LayerNorm>() || op.is<ops::GroupNorm>();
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

testing::AssertionResult agree(const Tensor& actual, const Tensor& expected, bool roughly) {
  if (actual.data == expected.data) return testing::AssertionSuccess();
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  float tolerance = 0;
  for (const float value : wanted) {
    if (roughly && std::isfinite(value)) tolerance = std::max(tolerance, 2e-5F * std::max(std::abs(value), 1.0F));
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance ||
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
  for (const int threads : {1, 5}) {
    const std::unique_ptr<Kernel> kernel = choose_kernel(request, {microkernels_, threads});
    SCOPED_TRACE(fmt::format("{} -> {} by {} in {} tasks", text, to_string(output), kernel->name(), kernel->tasks()));
    EXPECT_TRUE(may_be_reference_ || kernel->name() != "reference");
    EXPECT_TRUE(agree(run(*kernel, inputs, output), expected, !output.encoding && sums(op)));
    kernels_.insert(kernel->name());
  }
}

void Tuned::expect_covered(std::initializer_list<std::string_view> prefixes) const {
  for (const std::string_view prefix : prefixes) {
    EXPECT_TRUE(std::ranges::any_of(kernels_, [&](const std::string& name) { return name.starts_with(prefix); }))
        << prefix;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Tuned, testing::ValuesIn(kInstructionSets), Tuned::name_of_set);

}  // namespace npuc::kernels
