// Writes a context binary. The order in which parts go into the FlatBuffers builder decides the bytes. So each part is
// made in a statement of its own, never as one of several arguments, whose order of evaluation depends on the compiler.
#include <algorithm>

#include <context_generated.h>

#include "serializer/context/constant_pool.h"
#include "serializer/context/container.h"
#include "serializer/context/data_types.h"
#include "serializer/context/nibbles.h"
#include "serializer/context/serializer.h"

namespace npuc {
namespace {

using flatbuffers::Offset;

// Numbers a graph's tensors by first mention, so that the bytes do not depend on the ids that passes left.
class TensorNumbers {
 public:
  explicit TensorNumbers(const Graph& graph) : numbers_(graph.value_count()) {}

  uint32_t of(ValueId value) {
    std::optional<uint32_t>& number = numbers_[index_of(value)];
    if (!number) {
      number = values_.size();
      values_.push_back(value);
    }
    return *number;
  }

  std::vector<uint32_t> of(const std::vector<ValueId>& values) {
    std::vector<uint32_t> result;
    result.reserve(values.size());
    for (const ValueId value : values) result.push_back(of(value));
    return result;
  }

  const std::vector<ValueId>& values() const { return values_; }

 private:
  std::vector<std::optional<uint32_t>> numbers_;
  std::vector<ValueId> values_;
};

class Writer {
 public:
  explicit Writer(const Program& program) {
    const auto target = string(program.target);
    const auto graphs = list(program.entries, [&](const Entry& entry) { return graph(entry.host); });
    const auto state = list_if_any(program.state, [&](const StatePair& pair) {
      const auto output = string(pair.output);
      return schema::CreateStatePair(builder_, output, string(pair.input));
    });
    schema::FinishContextBuffer(builder_, schema::CreateContext(builder_, kFormatVersion, target, graphs, state));
  }

  void write(const serializer::Sink& sink) const {
    const std::span description(builder_.GetBufferPointer(), builder_.GetSize());
    serializer::write_container(kFormatVersion, std::as_bytes(description), constants_.pieces(), sink);
  }

 private:
  // Fails with a message before FlatBuffers' size limit is reached, which the builder only asserts.
  void make_room(size_t bytes) const {
    constexpr size_t kLargest = FLATBUFFERS_MAX_BUFFER_SIZE - 4096;
    require(builder_.GetSize() + bytes < kLargest, "the graphs and their encodings take more than the limit of 2 GiB");
  }

  Offset<flatbuffers::String> string(std::string_view text) {
    make_room(text.size());
    return builder_.CreateString(text.data(), text.size());
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> vector(const std::vector<T>& values) {
    make_room(values.size() * sizeof(T));
    return builder_.CreateVector(values);
  }

  template <class T, class Write, class Written = std::invoke_result_t<Write, const T&>>
  Offset<flatbuffers::Vector<Written>> list(const std::vector<T>& items, Write write) {
    std::vector<Written> written;
    written.reserve(items.size());
    for (const T& item : items) written.push_back(write(item));
    return vector(written);
  }

  template <class T, class Write, class Written = std::invoke_result_t<Write, const T&>>
  Offset<flatbuffers::Vector<Written>> list_if_any(const std::vector<T>& items, Write write) {
    return items.empty() ? Offset<flatbuffers::Vector<Written>>() : list(items, write);
  }

  Offset<schema::Encoding> encoding(const Encoding& given) {
    Offset<schema::BlockExpansion> expansion;
    if (given.expansion) {
      const auto channel_scale = vector(given.expansion->channel_scale);
      const auto multiplier = vector(given.expansion->multiplier);
      expansion = schema::CreateBlockExpansion(builder_, given.expansion->channel_axis, channel_scale, multiplier);
    }
    const std::vector<int32_t>& zeros = given.zero_point;
    const bool all_equal = !zeros.empty() && std::count(zeros.begin(), zeros.end(), zeros[0]) == std::ssize(zeros);
    const auto scale = vector(given.scale);
    const auto zero_point = all_equal ? vector(std::vector{zeros[0]}) : vector(zeros);
    return schema::CreateEncoding(builder_, given.bits, scale, zero_point, given.axis.value_or(-1), given.block_size,
                                  expansion);
  }

  Offset<schema::Origin> origin(const Origin& given) {
    const auto name = string(given.name);
    const auto shape = vector(given.shape);
    return schema::CreateOrigin(builder_, name, shape, vector(given.permutation));
  }

  Offset<schema::Tensor> tensor(const Graph& graph, ValueId value) {
    const TensorType& type = graph.type(value);
    const auto& dtypes = serializer::kStoredDataTypes;
    const auto dtype =
        static_cast<schema::DataType>(std::find(dtypes.begin(), dtypes.end(), type.dtype) - dtypes.begin());
    const auto name = string(graph.value_name(value));
    const auto shape = vector(type.shape);
    const auto encoded = type.encoding ? encoding(*type.encoding) : Offset<schema::Encoding>();
    const auto origins = list(graph.origins(value), [&](const Origin& item) { return origin(item); });
    const Tensor* constant = graph.constant(value);
    if (constant == nullptr) return schema::CreateTensor(builder_, name, dtype, shape, encoded, nullptr, origins);
    const Buffer bytes = serializer::stored_bytes(*constant);
    const schema::Extent data(constants_.add(bytes), bytes.size());
    return schema::CreateTensor(builder_, name, dtype, shape, encoded, &data, origins,
                                serializer::is_stored_packed(type));
  }

  Offset<schema::BoolValue> value(bool held) { return schema::CreateBoolValue(builder_, held); }
  Offset<schema::IntValue> value(int64_t held) { return schema::CreateIntValue(builder_, held); }
  Offset<schema::IntsValue> value(const Ints& held) { return schema::CreateIntsValue(builder_, vector(held)); }
  Offset<schema::StringValue> value(const std::string& held) {
    return schema::CreateStringValue(builder_, string(held));
  }
  Offset<schema::FloatsValue> value(const std::vector<float>& held) {
    return schema::CreateFloatsValue(builder_, vector(held));
  }

  // Always writes the value: the builder leaves out a field that equals its default, which would turn -0 into 0.
  Offset<schema::FloatValue> value(float held) {
    builder_.ForceDefaults(true);
    const auto written = schema::CreateFloatValue(builder_, held);
    builder_.ForceDefaults(false);
    return written;
  }

  Offset<schema::Parameter> parameter(const Attribute& attribute) {
    const auto name = string(attribute.name);
    const auto finish = [&]<class Table>(Offset<Table> written) {
      return schema::CreateParameter(builder_, name, schema::ValueTraits<Table>::enum_value, written.Union());
    };
    return std::visit([&](const auto& held) { return finish(value(held)); }, attribute.value);
  }

  Offset<schema::Op> op(const Node& node, const std::string& why, TensorNumbers& numbers) {
    const auto type = string(node.op.name());
    const auto parameters = list(node.op.attributes(), [&](const Attribute& item) { return parameter(item); });
    const auto inputs = vector(numbers.of(node.inputs));
    const auto outputs = vector(numbers.of(node.outputs));
    const auto sources = list(node.sources, [&](const std::string& source) { return string(source); });
    const auto reason = why.empty() ? Offset<flatbuffers::String>() : string(why);
    return schema::CreateOp(builder_, type, parameters, inputs, outputs, sources, reason);
  }

  Offset<schema::Graph> graph(const LoweredGraph& lowered) {
    const Graph& given = lowered.graph;
    TensorNumbers numbers(given);
    const auto port = [&](const Port& item) {
      return schema::CreatePort(builder_, string(item.name), numbers.of(item.value));
    };
    const auto name = string(given.name);
    const auto inputs = list(given.inputs(), port);
    const auto partitions = list(lowered.partitions, [&](const Partition& partition) {
      const auto ops =
          list(partition.nodes, [&](const PlacedNode& node) { return op(given.node(node.id), node.reason, numbers); });
      const auto device = partition.device == Device::kNpu ? schema::Device::Npu : schema::Device::Cpu;
      return schema::CreatePartition(builder_, device, ops);
    });
    const auto outputs = list(given.outputs(), port);
    const auto tensors = list(numbers.values(), [&](ValueId id) { return tensor(given, id); });
    using Property = std::pair<std::string, std::string>;
    const std::vector<Property> properties(given.metadata.begin(), given.metadata.end());
    const auto metadata = list_if_any(properties, [&](const Property& property) {
      const auto key = string(property.first);
      return schema::CreateProperty(builder_, key, string(property.second));
    });
    return schema::CreateGraph(builder_, name, tensors, inputs, outputs, partitions, metadata);
  }

  flatbuffers::FlatBufferBuilder builder_;
  serializer::ConstantPool constants_;
};

}  // namespace

void write_context(const Program& program, AtomicFile& file) {
  Writer(program).write([&](std::span<const std::byte> bytes) { file.write(bytes); });
}

Buffer serialize(const Program& program) {
  const auto file = std::make_shared<std::vector<std::byte>>();
  Writer(program).write(
      [&](std::span<const std::byte> bytes) { file->insert(file->end(), bytes.begin(), bytes.end()); });
  return {file, *file};
}

Buffer serialize_graphs(std::span<const Graph> graphs) {
  Program program;
  for (const Graph& graph : graphs) {
    Partition all;
    for (const NodeId id : graph.sorted_nodes()) all.nodes.push_back({id, graph.node(id).cpu_reason});
    program.entries.push_back({{graph, {all}}});
  }
  return serialize(program);
}

}  // namespace npuc
