#include "tests/compatibility/maker/sampler.h"

#include "core/ir/naming.h"

namespace npuc::compatibility {

ValueId Sampler::input(const std::string& name, const Shape& shape, DataType dtype) {
  input_values_.push_back(random_tensor({dtype, shape}));
  return graph_.add_input(name, {dtype, shape});
}

ValueId Sampler::show(const Op& op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding) {
  const std::string name = fmt::format("{}_{}", op.label(), graph_.node_count());
  const Node& node = graph_.add_node(op, std::move(inputs), {name}, {&encoding, 1});
  Partition& partition = partitions_.back();
  partition.nodes.push_back({node.id, partition.device == Device::kCpu ? "it is a sample" : ""});
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    graph_.add_output(i == 0 ? name : fmt::format("{}_{}", name, i), node.output(i));
  }
  const Shape& shape = graph_.shape(node.output());
  if (shape.size() == 4)
    graph_.add_origin(node.output(), {name + "_nchw", permuted(shape, {0, 3, 1, 2}), {0, 2, 3, 1}});
  return node.output();
}

LoweredGraph Sampler::lowered() const {
  LoweredGraph result{graph_, partitions_};
  name_values(result.graph);
  return result;
}

Tensor Sampler::random_tensor(const TensorType& type) {
  if (is_float(type.dtype)) {
    std::vector<float> values(type.elements());
    for (float& value : values) value = static_cast<float>(random_() % 4001) / 1000 - 2;
    return Tensor::from_floats(type, values);
  }
  const bool spans_type = type.encoding && type.dtype != DataType::kInt32;
  const int64_t least = spans_type ? type.encoding->min() : (is_signed_integer(type.dtype) ? -50 : 0);
  const int64_t most = spans_type ? type.encoding->max() : (type.dtype == DataType::kBool ? 1 : 50);
  Ints values(type.elements());
  for (int64_t& value : values) value = least + static_cast<int64_t>(random_() % (most - least + 1));
  return Tensor::from_integers(type, values);
}

}  // namespace npuc::compatibility
