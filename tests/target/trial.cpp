#include "tests/target/trial.h"

namespace npuc::trials {

Operand plain(DataType dtype, Shape shape) { return {{dtype, std::move(shape)}}; }
Operand f32(Shape shape) { return plain(DataType::kFloat32, std::move(shape)); }
Operand quantized(const Encoding& encoding, Shape shape) { return {{encoding.dtype, std::move(shape), encoding}}; }
Operand u8(Shape shape) { return quantized(symmetric(DataType::kUInt8), std::move(shape)); }
Operand u16(Shape shape) { return quantized(symmetric(DataType::kUInt16), std::move(shape)); }
Operand constant(Operand operand) { return {std::move(operand.type), true}; }

Encoding symmetric(DataType dtype, int bits) {
  Encoding encoding = Encoding::per_tensor(dtype, 1, 0);
  if (bits != 0) encoding.bits = bits;
  if (!is_signed_integer(dtype)) encoding.zero_point = {1 << (encoding.bits - 1)};
  return encoding;
}

std::vector<Violation> Trial::violations() const {
  Graph graph;
  std::vector<ValueId> inputs;
  Types types;
  for (const auto& [type, is_constant] : operands) {
    types.push_back(type);
    inputs.push_back(is_constant ? graph.add_constant(Tensor::from_floats(type, std::vector<float>(type.elements())))
                                 : graph.add_input(fmt::format("x{}", inputs.size()), type));
  }
  std::optional<Encoding> encoding = result;
  if (!encoding && op.infer(types)[0].dtype == DataType::kFloat32) encoding = types[0].encoding;
  const ValueId output = graph.add(op, inputs, {}, encoding);
  if (is_whole_graph) graph.add_output("y", output);
  return npuc::violations(find_target(target), graph, *graph.producer(output));
}

}  // namespace npuc::trials
