#include <atomic>
#include <cstdlib>

#include <gtest/gtest.h>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "runtime/interpreter/interpreter.h"
#include "tests/interpreter/on_npu.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

// Buffers allocate with calloc, and containers with operator new. The linker sends both here.
extern "C" void* __real_calloc(size_t count, size_t size);
extern "C" void* __wrap_calloc(size_t count, size_t size) {
  ++allocations;
  return __real_calloc(count, size);
}
extern "C" void* __real__Znwm(size_t size);
extern "C" void* __wrap__Znwm(size_t size) {
  ++allocations;
  return __real__Znwm(size);
}

namespace npuc {
namespace {

const Shape kImage = {1, 48, 48, 32};

// One op of each family of tuned kernels.
ValueId add_layers(Graph& graph, ValueId x, const std::optional<Encoding>& encoding) {
  const auto add = [&](const Op& op, std::vector<ValueId> inputs) {
    return graph.add(op, std::move(inputs), {}, encoding);
  };
  const auto weight = [&](const Shape& shape) {
    TensorType type{DataType::kFloat32, shape};
    if (encoding) type = type.encoded_as(Encoding::per_tensor(DataType::kInt8, 0.01F, 0));
    return graph.add_constant(Tensor::from_floats(type, std::vector(type.elements(), 0.02F)));
  };
  const ops::Window same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  x = add(ops::Conv{same, 1, {}, true}, {x, weight({3, 3, 32, 32})});
  x = add(ops::Conv{same, 32, {}, true}, {x, weight({3, 3, 1, 32})});
  x = add(ops::ConvTranspose{same, {0, 0}, 1, {}, true}, {x, weight({3, 3, 32, 32})});
  x = add(ops::Binary{ops::Binary::Kind::kMul}, {x, add(ops::Unary{ops::Unary::Kind::kSigmoid}, {x})});
  x = add(ops::Pool{.kernel = {3, 3}, .window = same, .channels_last = true}, {x});
  x = add(ops::LayerNorm{3}, {add(ops::FullyConnected{}, {x, weight({32, 32})}), weight({32})});
  const ValueId scores = add(ops::MatMul{}, {x, add(ops::Transpose{{0, 1, 3, 2}}, {x})});
  return add(ops::Binary{}, {x, add(ops::MatMul{}, {add(ops::Softmax{3}, {scores}), x})});
}

int64_t allocations_in_a_run(int repeats, const std::optional<Encoding>& encoding, int threads) {
  Graph graph;
  ValueId x = graph.add(ops::Convert{}, {graph.add_input("x", {DataType::kFloat32, kImage})}, {}, encoding);
  for (int i = 0; i < repeats; ++i) x = add_layers(graph, x, encoding);
  graph.add_output("y", graph.add(ops::Clamp{ops::Bounds::relu()}, {x}));
  const LoweredGraph lowered = on_npu(std::move(graph));
  const Interpreter interpreter(lowered, {.threads = threads});
  const std::vector inputs = {Tensor::of(kImage, std::vector(element_count(kImage), 1.0F))};
  interpreter.run(inputs);
  const int64_t before = allocations;
  interpreter.run(inputs);
  return allocations - before;
}

TEST(Allocation, ARunAllocatesOnlyWhatItReturns) {
  const int64_t for_the_output = allocations_in_a_run(0, std::nullopt, 1);
  EXPECT_GT(for_the_output, 0);
  for (const std::optional<Encoding>& encoding : {std::optional<Encoding>(),
                                                  {Encoding::per_tensor(DataType::kUInt8, 0.05F, 100)},
                                                  {Encoding::per_tensor(DataType::kUInt16, 2e-4F, 30000)}}) {
    for (const int threads : {1, 2}) EXPECT_EQ(allocations_in_a_run(2, encoding, threads), for_the_output);
  }
}

}  // namespace
}  // namespace npuc
