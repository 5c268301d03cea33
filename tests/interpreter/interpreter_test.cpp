#include "runtime/interpreter/interpreter.h"

#include <map>
#include <thread>

#include <gmock/gmock.h>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "tests/interpreter/on_npu.h"

namespace npuc {
namespace {

using Floats = std::vector<float>;
using Binary = ops::Binary;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Tensor> one(const Floats& values) { return {Tensor::of({std::ssize(values)}, values)}; }

// y = Relu(x W^T) + x, with W swapping the two elements and doubling them.
LoweredGraph residual() {
  Graph graph;
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {2}});
  const ValueId product =
      graph.add(ops::FullyConnected{}, {x, graph.add_constant(Tensor::of({2, 2}, Floats{0, 2, 2, 0}))}, {"fc"});
  graph.add_output("y", graph.add(Binary{}, {graph.add(ops::Clamp{ops::Bounds::relu()}, {product}, {"relu"}), x}));
  return on_npu(std::move(graph));
}

TEST(Interpreter, ShowsEveryTensorToTheObserver) {
  const LoweredGraph lowered = residual();
  std::map<std::string, Tensor> kept;
  const auto observer = [&](ValueId id, const Tensor& tensor) { kept[lowered.graph.value_name(id)] = tensor; };
  EXPECT_EQ(Interpreter(lowered).run(one({3, -1}), observer)[0].to_floats(), (Floats{3, 5}));
  EXPECT_EQ(kept.size(), 4);
  EXPECT_EQ(kept["x"].to_floats(), (Floats{3, -1}));
  EXPECT_EQ(kept["fc/FullyConnected"].to_floats(), (Floats{-2, 6}));
  EXPECT_EQ(kept["relu/Relu"].to_floats(), (Floats{0, 6}));
}

TEST(Interpreter, RunsANodeAloneOnItsOwnWeightsOrOthers) {
  const LoweredGraph lowered = residual();
  const Interpreter interpreter(lowered);
  const Node& node = lowered.graph.node(lowered.partitions[0].nodes[0].id);
  const auto run = [&](const Tensor& x, const Tensor& weight) {
    return interpreter.run_node(node.id, std::vector{x, weight})[0].to_floats();
  };
  const Tensor& own = *lowered.graph.constant(node.input(1));
  const TensorType coarse{DataType::kUInt8, {2}, Encoding::per_tensor(DataType::kUInt8, 4, 0)};
  EXPECT_EQ(run(one({1, 7})[0], own), (Floats{14, 2}));
  EXPECT_EQ(run(one({1, 7})[0], Tensor::of({2, 2}, Floats{1, 1, 0, 1})), (Floats{8, 7}));
  EXPECT_EQ(run(Tensor::from_floats(coarse, Floats{1, 7}), own), (Floats{16, 0}));
  EXPECT_THROW(run(one({1, 2, 3})[0], own), Error);
}

TEST(Interpreter, OutputsMayBeInputsConstantsOrEachOther) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {2}});
  const ValueId twice = graph.add(Binary{}, {x, x});
  graph.add_output("x", x);
  graph.add_output("column", graph.add(ops::Reshape{{2, 1}}, {twice}));
  graph.add_output("twice", twice);
  graph.add_output("constant", graph.add_constant(one({9})[0]));
  const LoweredGraph lowered = on_npu(std::move(graph));
  const std::vector<Tensor> expected = {one({1, 2})[0], Tensor::of({2, 1}, Floats{2, 4}), one({2, 4})[0], one({9})[0]};
  EXPECT_TRUE(Interpreter(lowered).run(one({1, 2})) == expected);
  EXPECT_EQ(arena_bytes(lowered), 0);
}

TEST(Interpreter, AReshapeToAnotherEncodingRequantizes) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {2}});
  const ValueId fine = graph.add(ops::Convert{}, {x}, {}, Encoding::per_tensor(DataType::kUInt8, 1, 0));
  graph.add_output("y", graph.add(ops::Reshape{{2, 1}}, {fine}, {}, Encoding::per_tensor(DataType::kUInt8, 4, 0)));
  const LoweredGraph lowered = on_npu(std::move(graph));
  EXPECT_EQ(Interpreter(lowered).run(one({5, 7}))[0].to_floats(), (Floats{4, 8}));
}

TEST(Interpreter, HalfPrecisionRoundsOnlyWhatTheNpuHolds) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {3}});
  const ValueId offset = graph.add_constant(one({0, 2049, 60000})[0]);
  graph.add_output("npu", graph.add(Binary{}, {x, offset}));
  graph.add_output("cpu", graph.add(Binary{}, {x, offset}));
  LoweredGraph lowered = on_npu(std::move(graph));
  lowered.partitions = {{Device::kNpu, {{NodeId{0}}}}, {Device::kCpu, {{NodeId{1}}}}};

  const Interpreter interpreter(lowered, {.precision = Precision::kFp16});
  const std::vector<Tensor> results = interpreter.run(one({2049, 1, 60000}));
  EXPECT_EQ(results[0].to_floats(), (Floats{2048, 2048, ops::Bounds::kInfinity}));
  EXPECT_EQ(results[1].to_floats(), (Floats{2049, 2050, 120000}));
  const std::vector operands = {one({2049, 1, 60000})[0], one({0, 2049, 60000})[0]};
  EXPECT_TRUE(interpreter.run_node(NodeId{0}, operands)[0] == results[0]);
  EXPECT_TRUE(interpreter.run_node(NodeId{1}, operands)[0] == results[1]);
}

TEST(Interpreter, HalfPrecisionRoundsTheQuantizedOpsThatHtpRunsThroughFp16) {
  const Encoding ones = Encoding::per_tensor(DataType::kUInt16, 1, 0);
  const TensorType type{DataType::kUInt16, {3}, ones};
  Graph graph;
  const ValueId x = graph.add_input("x", type);
  const ValueId exact = graph.add(ops::Unary{ops::Unary::Kind::kAbs}, {x}, {}, ones);
  graph.add_output("through fp16", graph.add(ops::Unary{ops::Unary::Kind::kThresholdedRelu}, {exact}, {}, ones));
  graph.add_output("in integers", graph.add(ops::Unary{ops::Unary::Kind::kAbs}, {x}, {}, ones));
  const LoweredGraph lowered = on_npu(std::move(graph));
  const Floats values = {7, 2049, 40003};
  const std::vector inputs = {Tensor::from_floats(type, values)};

  const Interpreter half(lowered, {.precision = Precision::kFp16});
  EXPECT_EQ(half.run(inputs)[0].to_floats(), (Floats{7, 2048, 40000}));
  EXPECT_EQ(half.run(inputs)[1].to_floats(), values);
  EXPECT_EQ(half.run_node(NodeId{1}, inputs)[0].to_floats(), (Floats{7, 2048, 40000}));
  EXPECT_EQ(Interpreter(lowered).run(inputs)[0].to_floats(), values);
}

TEST(Interpreter, HalfPrecisionLeavesTheEdgesOfAQuantizedGraphAlone) {
  Graph graph;
  const ValueId x = graph.add_input("x", {DataType::kFloat32, {2}});
  const ValueId stored = graph.add(ops::Convert{}, {x}, {}, Encoding::per_tensor(DataType::kUInt16, 2, 0));
  graph.add_output("y", graph.add(ops::Convert{}, {stored}));
  const LoweredGraph lowered = on_npu(std::move(graph));
  const Floats values = {4098, 100002};
  EXPECT_EQ(Interpreter(lowered, {.precision = Precision::kFp16}).run(one(values))[0].to_floats(), values);
}

TEST(Interpreter, NamesTheNodeThatFailsAndCanRunAgain) {
  Graph graph;
  const ValueId index = graph.add_input("index", {DataType::kInt32, {1}});
  graph.add_output("y", graph.add(ops::Gather{}, {graph.add_constant(one({5, 6})[0]), index}, {"lookup"}));
  const LoweredGraph lowered = on_npu(std::move(graph));
  const Interpreter interpreter(lowered);
  const auto run = [&](int32_t at) { return interpreter.run(std::vector{Tensor::of({1}, std::vector{at})})[0]; };
  EXPECT_THAT([&] { run(2); }, ThrowsMessage<Error>(HasSubstr("Gather 'lookup'")));
  EXPECT_EQ(run(1).to_floats(), Floats{6});
}

TEST(Interpreter, RefusesBadOptionsAndHugeGraphsAtLoad) {
  const LoweredGraph lowered = residual();
  EXPECT_THROW(Interpreter(lowered, {.threads = -1}), UsageError);
  EXPECT_THROW(Interpreter(lowered, {.kernels = "avx3"}), UsageError);
  EXPECT_THAT([&] { Interpreter(lowered, {.max_memory = 100}); },
              ThrowsMessage<Error>(HasSubstr("the limit is 100 B")));

  Graph graph;
  ValueId value = graph.add(ops::Expand{{kMaxElements}}, {graph.add_input("x", {DataType::kFloat64, {1}})});
  for (int output = 0; output < 64; ++output)
    graph.add_output(std::to_string(output), value = graph.add(Binary{}, {value, value}));
  const LoweredGraph huge = on_npu(std::move(graph));
  EXPECT_THAT([&] { Interpreter{huge}; }, ThrowsMessage<Error>(HasSubstr("this machine has")));
}

TEST(Interpreter, RunsFromSeveralThreadsAtOnce) {
  const LoweredGraph lowered = residual();
  const Interpreter interpreter(lowered, {.threads = 2});
  std::vector<std::jthread> threads;
  for (const float x : {1.0F, 2.0F, 3.0F}) {
    threads.emplace_back([&, x] {
      for (int run = 0; run < 500; ++run) ASSERT_EQ(interpreter.run(one({x, 0}))[0].to_floats(), (Floats{x, 2 * x}));
    });
  }
}

}  // namespace
}  // namespace npuc
