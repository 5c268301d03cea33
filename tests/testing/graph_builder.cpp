#include "tests/testing/graph_builder.h"

#include "api/pipeline/seeded_input.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"

namespace npuc::testing {

Encoding per_channel(int64_t count, int64_t axis) {
  std::vector<float> scale(count);
  for (int64_t i = 0; i < count; ++i) scale[i] = 0.002F + 0.0007F * static_cast<float>(i % 5);
  return Encoding::per_axis(DataType::kInt8, std::move(scale), axis);
}

ValueId GraphBuilder::input(const Shape& shape, const MaybeEncoding& encoding) {
  const ValueId value = input(shape, DataType::kFloat32);
  return encoding ? convert(value, encoding) : value;
}

ValueId GraphBuilder::input(const Shape& shape, DataType dtype) {
  const std::string name = fmt::format("x{}", graph.inputs().size());
  const ValueId value = graph.add_input(name, {dtype, shape});
  graph.add_origin(value, {name, shape, {}});
  return value;
}

ValueId GraphBuilder::constant(const Shape& shape, const std::vector<float>& values, const MaybeEncoding& encoding) {
  return graph.add_constant(Tensor::from_floats(TensorType{.shape = shape}.encoded_as(encoding), values));
}

ValueId GraphBuilder::random(const Shape& shape, const MaybeEncoding& encoding) {
  return graph.add_constant(
      seeded_input(std::to_string(graph.value_count()), TensorType{.shape = shape}.encoded_as(encoding)));
}

ValueId GraphBuilder::integers(const Shape& shape, const Ints& values, DataType dtype) {
  return graph.add_constant(Tensor::from_integers({dtype, shape}, values));
}

ValueId GraphBuilder::op(Op op, std::vector<ValueId> inputs, const MaybeEncoding& encoding) {
  const std::string name = fmt::format("{}{}", op.label(), graph.node_count());
  const ValueId value = graph.add(std::move(op), std::move(inputs), {name}, encoding);
  graph.add_origin(value, {name + "_out", graph.shape(value), {}});
  return value;
}

ValueId GraphBuilder::convert(ValueId x, const MaybeEncoding& encoding) { return op(ops::Convert{}, {x}, encoding); }

ValueId GraphBuilder::reshape(ValueId x, const Shape& shape) { return op(ops::Reshape{shape}, {x}, graph.encoding(x)); }

ValueId GraphBuilder::transpose(ValueId x, const Ints& permutation) {
  return op(ops::Transpose{permutation}, {x}, graph.encoding(x));
}

ValueId GraphBuilder::conv(ValueId x, int64_t channels, const MaybeEncoding& encoding, int64_t pad) {
  const int64_t rank = graph.type(x).rank() - 2;
  Shape weight = {channels, graph.shape(x)[1]};
  weight.resize(rank + 2, 3);
  ops::Conv conv{ops::Window::plain(rank)};
  conv.window.pads_begin = conv.window.pads_end = Ints(rank, pad);
  return op(conv,
            {x, random(weight, graph.encoding(x) ? MaybeEncoding(per_channel(channels, 0)) : std::nullopt),
             random({channels})},
            encoding);
}

Graph GraphBuilder::finish(const std::vector<ValueId>& outputs) {
  for (const ValueId value : outputs) {
    graph.add_output(fmt::format("y{}", graph.outputs().size()),
                     graph.encoding(value) ? convert(value, std::nullopt) : value);
  }
  Graph result = graph;
  result.compact();
  return result;
}

}  // namespace npuc::testing
