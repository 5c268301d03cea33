#include <cmath>

#include <gmock/gmock.h>

#include "core/ir/ops/elementwise.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/kernels/tuned/table.h"
#include "tests/interpreter/on_npu.h"

namespace npuc {
namespace {

using Binary = ops::Binary;
using testing::ElementsAre;

// Builds elementwise graphs on an input that holds every stored value.
class Fusion : public testing::TestWithParam<DataType> {
 protected:
  Encoding encoding(float range) const {
    const float steps = std::ldexp(1.0F, static_cast<int>(8 * size_of(GetParam())));
    return Encoding::per_tensor(GetParam(), range / steps, static_cast<int32_t>(0.4F * steps));
  }

  ValueId add(const Op& op, std::vector<ValueId> inputs, float range) {
    return graph_.add(op, std::move(inputs), {}, encoding(range));
  }
  ValueId sigmoid(ValueId x) { return add(ops::Unary{ops::Unary::Kind::kSigmoid}, {x}, 2); }
  ValueId times(ValueId a, ValueId b) { return add(Binary{Binary::Kind::kMul}, {a, b}, 9); }

  // How many nodes each step has. The results must be the reference's.
  std::vector<size_t> steps() {
    const LoweredGraph lowered = on_npu(graph_);
    const std::vector<Tensor> inputs(graph_.inputs().size(), values_);
    const Interpreter fused(lowered, {.threads = 2});
    EXPECT_TRUE(fused.run(inputs) == Interpreter(lowered, {.kernels = "reference"}).run(inputs));
    size_t seen = 0;
    fused.run(inputs, [&](ValueId /*unused*/, const Tensor& /*unused*/) { ++seen; });
    EXPECT_EQ(seen, inputs.size() + graph_.node_count());
    std::vector<size_t> sizes;
    for (const StepProfile& step : fused.profile(inputs)) sizes.push_back(step.nodes.size());
    return sizes;
  }

  Tensor values_ = kernels::every_stored_value({GetParam(), {}, encoding(12)});
  Graph graph_;
  ValueId x_ = graph_.add_input("x", values_.type);
};

TEST_P(Fusion, AChainFromOneTensorIsOneStep) {
  const ValueId offset = graph_.add_constant(Tensor::of({}, std::vector{0.3F}));
  graph_.add_output("y", add(Binary{Binary::Kind::kSub}, {offset, times(x_, sigmoid(x_))}, 10));
  EXPECT_THAT(steps(), ElementsAre(3));
}

TEST_P(Fusion, ATensorThatOthersNeedIsKept) {
  const ValueId gate = sigmoid(x_);
  graph_.add_output("gate", gate);
  graph_.add_output("y", times(x_, gate));
  graph_.add_output("z", sigmoid(sigmoid(gate)));
  EXPECT_THAT(steps(), ElementsAre(1, 1, 2));
}

TEST_P(Fusion, TwoTensorsMakeNoChain) {
  graph_.add_output("y", times(sigmoid(x_), sigmoid(graph_.add_input("other", values_.type))));
  EXPECT_THAT(steps(), ElementsAre(1, 1, 1));
}

INSTANTIATE_TEST_SUITE_P(Widths, Fusion, testing::Values(DataType::kUInt8, DataType::kUInt16));

}  // namespace
}  // namespace npuc
