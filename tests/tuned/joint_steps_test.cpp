// Products with their followers, and groups that run in bands or chains, must give the bits of their nodes run one by
// one.
#include <random>

#include <gmock/gmock.h>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "runtime/interpreter/interpreter.h"
#include "tests/interpreter/on_npu.h"

namespace npuc {
namespace {

using testing::Each;
using testing::ElementsAre;
using enum ops::Binary::Kind;
using enum ops::Unary::Kind;

const ops::Window kSame{{1, 1}, {1, 1}, {1, 1}, {1, 1}};

class JointSteps : public testing::TestWithParam<DataType> {
 protected:
  bool is_float() const { return GetParam() == DataType::kFloat32; }

  std::optional<Encoding> encoding(float range) {
    if (is_float()) return std::nullopt;
    const auto steps = static_cast<float>(1 << 8 * size_of(GetParam()));
    const Encoding whole = Encoding::per_tensor(GetParam(), 1, 0);
    const auto zero = static_cast<int32_t>(whole.min() + static_cast<int64_t>(steps * (0.5F + noise() / 8)));
    return Encoding::per_tensor(GetParam(), range * (1 + noise() / 8) / steps, zero);
  }

  Tensor filled(const Shape& shape, const std::optional<Encoding>& stored, float size = 1) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = size * noise();
    return Tensor::from_floats(TensorType{DataType::kFloat32, shape}.encoded_as(stored), values);
  }

  ValueId input(const Shape& shape) {
    return graph_.add_input(std::to_string(inputs_.size()), inputs_.emplace_back(filled(shape, encoding(2))).type);
  }
  ValueId constant(const Shape& shape) { return graph_.add_constant(filled(shape, encoding(2))); }
  ValueId weight(const Shape& shape) {
    const auto stored = is_float() ? std::nullopt : std::optional(Encoding::per_tensor(DataType::kInt8, 0.002F, 0));
    return graph_.add_constant(filled(shape, stored, 0.25F));
  }
  ValueId add(const Op& op, std::vector<ValueId> inputs, float range = 8) {
    return graph_.add(op, std::move(inputs), {}, encoding(range));
  }
  ValueId conv(ValueId x, int64_t size, int64_t groups = 1) {
    const int64_t channels = graph_.shape(x).back();
    return add(ops::Conv{size == 3 ? kSame : ops::Window::plain(2), groups, {}, true},
               {x, weight({size, size, channels / groups, channels})});
  }
  ValueId attend(ValueId queries, ValueId keys, ValueId values, ValueId mask) {
    const ValueId scores = add(ops::Binary{kMul}, {add(ops::MatMul{}, {queries, keys}), constant({})});
    return add(ops::MatMul{}, {add(ops::Softmax{3}, {add(ops::Binary{kAdd}, {scores, mask})}, 0.1F), values}, 0.5F);
  }

  // How many nodes each step has, if this is the graph's last output.
  std::vector<size_t> steps(ValueId output, SessionOptions options = {}) {
    graph_.add_output("y", output);
    const LoweredGraph lowered = on_npu(graph_);
    const std::vector<Tensor> plain = Interpreter(lowered, {.kernels = "reference"}).run(inputs_);
    std::vector<size_t> sizes;
    for (const char* kernels : {"portable", "auto"}) {
      options.kernels = kernels;
      options.threads = sizes.empty() ? 1 : 3;
      const Interpreter interpreter(lowered, options);
      const std::vector<Tensor> joint = interpreter.run(inputs_);
      EXPECT_TRUE(joint == interpreter.run(inputs_, [](ValueId /*unused*/, const Tensor& /*unused*/) {})) << kernels;
      EXPECT_TRUE(is_float() || joint == plain) << kernels;
      sizes.clear();
      for (const StepProfile& step : interpreter.profile(inputs_)) sizes.push_back(step.nodes.size());
    }
    return sizes;
  }

  Graph graph_;
  std::vector<Tensor> inputs_;

 private:
  float noise() { return static_cast<float>(random_() % 2001) / 1000 - 1; }

  std::minstd_rand random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data each time
};

TEST_P(JointSteps, EveryKindOfProductTakesAnAdd) {
  ValueId x = input({2, 9, 8, 72});
  x = add(ops::Binary{kAdd}, {conv(x, 3), x});
  x = add(ops::Binary{kAdd}, {x, conv(x, 1)});
  x = add(ops::Binary{kAdd}, {x, conv(x, 3, 72)});
  x = add(ops::Binary{kAdd}, {constant({72}), conv(x, 3)});
  x = add(ops::Binary{kAdd}, {x, add(ops::ConvTranspose{kSame, {0, 0}, 1, {}, true}, {x, weight({3, 3, 72, 72})})});
  x = add(ops::Binary{kAdd}, {add(ops::FullyConnected{}, {x, weight({37, 72})}), constant({37})});
  EXPECT_THAT(steps(x), ElementsAre(2, 2, 2, 2, 2, 2));
}

TEST_P(JointSteps, FloatProductsTakeActivationsAndAClamp) {
  if (!is_float()) GTEST_SKIP() << "quantized activations are tables";
  const ValueId x = input({1, 9, 7, 40});
  const ValueId product = conv(add(ops::Unary{kGelu}, {conv(x, 3)}), 3, 40);
  const ValueId gated = add(ops::Binary{kMul}, {add(ops::Unary{kSigmoid}, {product}), product});
  const ValueId sum = add(ops::Binary{kAdd}, {add(ops::Unary{kLeakyRelu, 0.1F}, {conv(gated, 1)}), x});
  EXPECT_THAT(steps(add(ops::Clamp{{-0.5F, 0.5F}}, {sum})), ElementsAre(2, 3, 4));
}

TEST_P(JointSteps, AProductThatOthersNeedIsKept) {
  const ValueId x = input({1, 5, 5, 8});
  const ValueId output = conv(x, 1);
  graph_.add_output("kept", output);
  const ValueId twice = conv(add(ops::Binary{kAdd}, {output, x}), 1);
  const ValueId by_column = conv(add(ops::Binary{kAdd}, {twice, twice}), 1);
  EXPECT_THAT(steps(add(ops::Binary{kAdd}, {by_column, constant({5, 1})})), ElementsAre(1, 1, 1, 1, 1, 1));
}

TEST_P(JointSteps, OfTwoProductsTheLaterTakesTheAdd) {
  const ValueId x = input({1, 5, 5, 8});
  const ValueId first = conv(x, 1);
  EXPECT_THAT(steps(add(ops::Binary{kAdd}, {conv(x, 3), first})), ElementsAre(1, 2));
}

TEST_P(JointSteps, AnAddThatTheKernelRefusesRunsAlone) {
  if (is_float()) GTEST_SKIP() << "any float can be added";
  const ValueId by_channel = graph_.add_constant(filled({2}, Encoding::per_axis(GetParam(), {0.01F, 0.02F}, 0)));
  EXPECT_THAT(steps(add(ops::Binary{kAdd}, {conv(input({1, 5, 5, 2}), 1), by_channel})), ElementsAre(1, 1));
}

TEST_P(JointSteps, FloatsThatAreRoundedToHalfStayApart) {
  if (!is_float()) GTEST_SKIP() << "only floats are rounded";
  const ValueId x = input({1, 5, 5, 8});
  EXPECT_THAT(steps(add(ops::Binary{kAdd}, {add(ops::Unary{kTanh}, {conv(x, 1)}), x}), {.precision = Precision::kFp16}),
              Each(1));
}

TEST_P(JointSteps, AttentionRunsInBands) {
  const ValueId keys = input({2, 1, 4, 333});
  EXPECT_THAT(steps(attend(input({2, 2, 301, 4}), keys, input({2, 333, 5}), constant({2, 1, 301, 333}))),
              ElementsAre(5));
}

TEST_P(JointSteps, AttentionInBandsFitsWhereItsScoresWouldNot) {
  const ValueId y = attend(input({1, 1, 2000, 2}), input({2, 1500}), input({1500, 2}), input({1500}));
  graph_.add_output("y", y);
  const LoweredGraph lowered = on_npu(graph_);
  const SessionOptions options{.threads = 1, .max_memory = 2 << 20};
  EXPECT_GT(arena_bytes(lowered), options.max_memory);
  EXPECT_TRUE(Interpreter(lowered, options).run(inputs_) ==
              Interpreter(lowered).run(inputs_, [](ValueId, const Tensor&) {}));
}

TEST_P(JointSteps, AGatedUnitRunsInBands) {
  const Shape shape = {1, 6007, 132};
  const ValueId x = input(shape);
  const ValueId signal = add(ops::Unary{kTanh}, {add(ops::Slice::along(shape, 2, 0, 66), {x}, 2)}, 2);
  const ValueId gate = add(ops::Unary{kSigmoid}, {add(ops::Slice::along(shape, 2, 66, 132), {x}, 2)}, 2);
  EXPECT_THAT(steps(add(ops::Binary{kMul}, {signal, gate}, 2)), ElementsAre(5));
}

TEST_P(JointSteps, ASecondOperandOfAMatMulIsKeptWhole) {
  const ValueId second = add(ops::Binary{kAdd}, {input({1, 630, 630}), input({630, 1})});
  EXPECT_THAT(steps(add(ops::MatMul{}, {input({1, 2, 630}), second}, 60)), ElementsAre(1, 1));
}

TEST_P(JointSteps, LightConvolutionsOfLargeImagesRunAsAChain) {
  const int64_t wide = 208 / size_of(GetParam());
  const auto convolve = [&](ValueId x, const ops::Window& window, int64_t taps, int64_t groups, int64_t outputs) {
    return add(ops::Conv{window, groups, {}, true}, {x, weight({taps, 1, graph_.shape(x).back() / groups, outputs})});
  };
  ValueId x = convolve(input({2, 131, 50, 2}), ops::Window::plain(2), 1, 1, wide);
  x = convolve(x, {{2, 1}, {1, 1}, {1, 0}, {2, 0}}, 3, wide, wide);
  x = add(ops::Binary{kAdd}, {convolve(x, {{1, 1}, {2, 1}, {0, 0}, {4, 0}}, 3, wide, wide), constant({wide})});
  x = add(ops::Binary{kAdd}, {convolve(x, ops::Window::plain(2), 1, 1, 3), input({2, 66, 50, 3})});
  EXPECT_THAT(steps(x), ElementsAre(6));
}

TEST_P(JointSteps, ShortOfMemoryWeightsArePackedPlainly) {
  if (!is_float()) GTEST_SKIP() << "floats take Winograd's method on every CPU";
  graph_.add_output("y", conv(input({1, 16, 16, 64}), 3));
  const LoweredGraph lowered = on_npu(graph_);
  const auto kernel = [&](int64_t max_memory) {
    return Interpreter(lowered, {.threads = 1, .max_memory = max_memory}).profile(inputs_)[0].kernel;
  };
  EXPECT_THAT(kernel(0), testing::StartsWith("winograd"));
  EXPECT_THAT(kernel(500 << 10), testing::StartsWith("gemm"));
  EXPECT_THROW(kernel(200 << 10), Error);
}

INSTANTIATE_TEST_SUITE_P(Widths, JointSteps,
                         testing::Values(DataType::kFloat32, DataType::kUInt8, DataType::kInt8, DataType::kUInt16));

}  // namespace
}  // namespace npuc
