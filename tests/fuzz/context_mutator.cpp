#include <algorithm>
#include <cstring>
#include <map>

#include "core/ir/naming.h"
#include "serializer/context/container.h"
#include "serializer/context/serializer.h"
#include "tests/fuzz/mutators.h"

namespace npuc::fuzz {
namespace {

constexpr std::array kEncodedTypes = {DataType::kUInt8, DataType::kInt8, DataType::kUInt16, DataType::kInt16,
                                      DataType::kInt32};

std::optional<Encoding> other_encoding(const TensorType& type, Dice& dice) {
  if (dice.below(5) == 0) return std::nullopt;
  const bool is_new = !type.encoding || dice.below(2) == 0;
  Encoding encoding = is_new ? Encoding::per_tensor(dice.pick(kEncodedTypes), 0.05F, 0) : *type.encoding;
  if (is_new && type.rank() > 0 && type.elements() < 5000 && dice.below(3) == 0) {
    encoding.axis = dice.below(type.rank());
    encoding.block_size = dice.below(3) * 2;
    encoding.scale.resize(element_count(encoding.scale_shape(type.shape)), 0.03F);
    encoding.zero_point.resize(encoding.scale.size());
  }
  if (encoding.scale.empty()) return encoding;
  if (dice.below(2) == 0) encoding.scale[dice.below(encoding.scale.size())] = dice.real();
  const auto zero_point = static_cast<int32_t>(dice.pick(std::array<int64_t, 3>{encoding.min(), encoding.max(), 1}));
  if (dice.below(2) == 0) encoding.zero_point[dice.below(encoding.scale.size())] = zero_point;
  return encoding;
}

TensorType other_type(TensorType type, Dice& dice) {
  switch (dice.below(6)) {
    case 0:
      return {static_cast<DataType>(dice.below(static_cast<size_t>(DataType::kBool) + 1)), type.shape};
    case 1:
    case 2:
      return type.encoded_as(other_encoding(type, dice));
    case 3:
      type.shape.resize(dice.below(type.shape.size() + 2), 1);
      return type;
    default:
      if (type.rank() > 0) type.shape[dice.below(type.rank())] = dice.near(dice.pick(type.shape));
      return type;
  }
}

Tensor other_constant(const Tensor& constant, Dice& dice) {
  const TensorType type = dice.below(2) == 0 ? constant.type : other_type(constant.type, dice);
  type.check();
  require(type.elements() < 5000, "too large");
  std::vector<float> values = constant.to_floats();
  values.resize(type.elements(), 1);
  if (!values.empty()) values[dice.below(values.size())] = is_float(type.real().dtype) ? dice.real() : dice.near(0);
  return Tensor::from_floats(type, values);
}

struct AttributeChanger {
  Dice& dice;
  const std::vector<std::string>& known_names;

  void operator()(bool& value) const { value = !value; }
  void operator()(int64_t& value) const { value = dice.near(value); }
  void operator()(float& value) const { value = dice.real(); }
  void operator()(std::string& value) const { value = dice.pick(known_names); }

  template <class T>
  void operator()(std::vector<T>& values) const {
    if (values.empty() || dice.below(6) == 0) values.resize(dice.below(values.size() + 2), 1);
    if (!values.empty()) (*this)(values[dice.below(values.size())]);
  }
};

Op other_op(const Op& op, Dice& dice) {
  static std::map<std::string, std::vector<std::string>> enum_values;
  std::vector<Attribute> attributes = op.attributes();
  if (attributes.empty()) return dice.pick(all_ops());
  Attribute& attribute = attributes[dice.below(attributes.size())];
  std::vector<std::string>& known = enum_values[std::string(op.name()) + attribute.name];
  const auto* name = std::get_if<std::string>(&attribute.value);
  if (name != nullptr && std::ranges::count(known, *name) == 0) known.push_back(*name);
  std::visit(AttributeChanger{dice, known}, attribute.value);
  return Op::from_attributes(op.name(), attributes);
}

// A few neighbouring nodes with one change, and the types that follow from it. Every result is an output.
LoweredGraph changed_part(const Graph& whole, Dice& dice) {
  const std::vector<NodeId> order = whole.sorted_nodes();
  require(!order.empty(), "no nodes");
  const auto rest = std::span(order).subspan(dice.below(order.size()));
  Graph graph;
  std::map<ValueId, ValueId> copies;
  const auto operand = [&](ValueId value, bool is_changed) {
    if (copies.contains(value)) return copies[value];
    const Tensor* constant = whole.constant(value);
    if (constant != nullptr && dice.below(12) > 0)
      return copies[value] = graph.add_constant(is_changed ? other_constant(*constant, dice) : *constant);
    const TensorType type = is_changed ? other_type(whole.type(value), dice) : whole.type(value);
    return copies[value] = graph.add_input("x" + std::to_string(copies.size()), type);
  };
  for (const NodeId id : rest.first(std::min<size_t>(rest.size(), 1 + dice.below(3)))) {
    const Node& node = whole.node(id);
    const int change = id == rest[0] ? dice.below(node.inputs.size() + 3) : -1;
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(operand(input, change == std::ssize(inputs) + 3));
    std::vector<std::optional<Encoding>> encodings;
    for (const ValueId output : node.outputs)
      encodings.push_back(change == 2 ? other_encoding(whole.type(output), dice) : whole.encoding(output));
    const Node& added =
        graph.add_node(change == 0 || change == 1 ? other_op(node.op, dice) : node.op, inputs, {"n"}, encodings);
    for (size_t i = 0; i < std::min(added.outputs.size(), node.outputs.size()); ++i)
      copies[node.output(i)] = added.output(i);
  }
  for (const NodeId id : graph.sorted_nodes()) {
    for (const ValueId output : graph.node(id).outputs) {
      if (graph.uses(output).empty()) graph.add_output("y" + std::to_string(graph.outputs().size()), output);
    }
  }
  name_values(graph);
  Partition partition;
  for (const NodeId id : graph.sorted_nodes()) partition.nodes.push_back({id});
  return {std::move(graph), {std::move(partition)}};
}

}  // namespace

Buffer with_right_checksums(Bytes context) {
  using serializer::kAlignment;
  require(context.size() >= kAlignment, "no header");
  uint64_t size = 0;
  std::memcpy(&size, context.data() + 16, sizeof(size));
  const Bytes body = context.subspan(kAlignment);
  size = std::min<uint64_t>(size, body.size());
  const size_t padded = std::min((size + kAlignment - 1) / kAlignment * kAlignment, body.size());
  const Buffer constants = Buffer::copy_of(body.subspan(padded));
  std::vector<std::byte> file;
  serializer::write_container(kFormatVersion, body.first(size), {&constants, 1},
                              [&](Bytes bytes) { file.insert(file.end(), bytes.begin(), bytes.end()); });
  return Buffer::copy_of(file);
}

std::string mutated_context(Bytes input, Dice& dice) {
  try {
    const Program context = read_context(with_right_checksums(input));
    const Buffer file = serialize(
        {context.target, {{changed_part(context.entries[dice.below(context.entries.size())].host.graph, dice)}}});
    return {reinterpret_cast<const char*>(file.data()), file.size()};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace npuc::fuzz
