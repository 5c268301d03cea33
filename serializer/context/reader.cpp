#include <unordered_set>

#include "core/ir/verifier.h"
#include "core/support/text.h"
#include "serializer/context/container.h"
#include "serializer/context/decoder.h"
#include "serializer/context/serializer.h"

namespace npuc {
namespace {

using serializer::Decoder;

// Puts the subject in front of the message of whatever fails in `read`.
template <class Read>
auto reading(std::string_view kind, const flatbuffers::String& name, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("{} {}: {}", kind, quote(name.str()), error.what());
  }
}

// Rebuilds a graph through the calls that the compiler uses, so it is held to the same checks.
class GraphReader {
 public:
  // A graph that is to be run is channels last, and its tensors have unique names.
  GraphReader(const schema::Graph& stored, Decoder& decode, bool is_to_be_run)
      : stored_(stored), decode_(decode), is_to_be_run_(is_to_be_run), values_(stored.tensors()->size()) {}

  LoweredGraph read() && {
    graph().name = decode_.string(stored_.name());
    if (stored_.metadata() != nullptr) {
      for (const schema::Property* property : *stored_.metadata())
        graph().metadata[decode_.string(property->key())] = decode_.string(property->value());
    }
    for (const schema::Port* port : *stored_.inputs()) {
      const uint32_t number = port->tensor();
      define(number, graph().add_input(decode_.string(port->name()), activation_type(number)));
    }
    for (const schema::Partition* partition : *stored_.partitions()) read_partition(*partition);
    for (const schema::Port* port : *stored_.outputs()) {
      graph().add_output(decode_.string(port->name()), operand(port->tensor()));
    }
    require(graph().value_count() == values_.size(), "it has tensors that nothing reads or writes");
    verify(graph());
    return std::move(result_);
  }

 private:
  Graph& graph() { return result_.graph; }

  const schema::Tensor& tensor(uint32_t number) const {
    require(number < values_.size(), "there is no tensor number {}", number);
    return *stored_.tensors()->Get(number);
  }

  TensorType activation_type(uint32_t number) {
    const schema::Tensor& stored = tensor(number);
    return reading("tensor", *stored.name(), [&] {
      require(stored.data() == nullptr, "it is a constant, and is written");
      return decode_.type(stored);
    });
  }

  ValueId define(uint32_t number, ValueId value) {
    const schema::Tensor& stored = tensor(number);
    reading("tensor", *stored.name(), [&] {
      require(!values_[number], "it is written twice");
      graph().set_value_name(value, decode_.string(stored.name()));
      require(!is_to_be_run_ || names_.insert(graph().value_name(value)).second, "another has the same name");
      for (const schema::Origin* origin : *stored.origins()) {
        graph().add_origin(value, decode_.origin(*origin, graph().shape(value)));
      }
    });
    values_[number] = value;
    return value;
  }

  ValueId operand(uint32_t number) {
    const schema::Tensor& stored = tensor(number);
    if (const std::optional<ValueId> known = values_[number]) return *known;
    return define(number, reading("tensor", *stored.name(), [&] {
                    require(stored.data() != nullptr, "it is read before it is written");
                    return graph().add_constant(decode_.constant(stored));
                  }));
  }

  NodeId read_node(const schema::Op& stored) {
    Op op = decode_.op(stored);
    require(!is_to_be_run_ || !op.is_layout_bound() || op.is_channels_last(), "it is not channels last");
    std::vector<ValueId> inputs;
    for (const uint32_t number : decode_.vector(stored.inputs())) inputs.push_back(operand(number));
    Sources sources;
    for (const flatbuffers::String* source : *stored.sources()) sources.push_back(decode_.string(source));

    const std::vector<uint32_t> outputs = decode_.vector(stored.outputs());
    Types types;
    std::vector<std::optional<Encoding>> encodings;
    encodings.reserve(outputs.size());
    for (const uint32_t number : outputs) encodings.push_back(types.emplace_back(activation_type(number)).encoding);

    const Node& node = graph().add_node(std::move(op), std::move(inputs), std::move(sources), encodings);
    require(graph().signature(node).outputs == types, "its results are not of the types that its operands give");
    for (size_t index = 0; index < outputs.size(); ++index) define(outputs[index], node.output(index));
    return node.id;
  }

  void read_partition(const schema::Partition& stored) {
    const schema::Device device = stored.device();
    require(device == schema::Device::Npu || device == schema::Device::Cpu, "a partition is for an unknown device");
    Partition partition{device == schema::Device::Npu ? Device::kNpu : Device::kCpu};
    for (const schema::Op* op : *stored.ops()) {
      const flatbuffers::String& name = op->sources()->size() > 0 ? *op->sources()->Get(0) : *op->type();
      partition.nodes.push_back({reading("op", name, [&] { return read_node(*op); }), decode_.string(op->reason())});
    }
    result_.partitions.push_back(std::move(partition));
  }

  const schema::Graph& stored_;
  Decoder& decode_;
  bool is_to_be_run_;
  std::vector<std::optional<ValueId>> values_;
  std::unordered_set<std::string> names_;
  LoweredGraph result_;
};

const schema::Context& verified(const Buffer& description) {
  require(description.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its description is too large");
  constexpr flatbuffers::uoffset_t kMostDepth = 16;
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(description.size() / sizeof(flatbuffers::uoffset_t));
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(description.data()), description.size(), kMostDepth,
                                 most_tables);
  require(schema::VerifyContextBuffer(verifier), "its description is malformed");
  return *schema::GetContext(description.data());
}

Program read_description(const serializer::Container& container, bool is_to_be_run) {
  const schema::Context& stored = verified(container.description);
  require(stored.format_version() == container.version, "it has two format versions");
  require(stored.graphs()->size() > 0, "it has no graph");
  Decoder decode(container.description.size(), container.constants);
  Program program{decode.string(stored.target())};
  for (const schema::Graph* graph : *stored.graphs()) {
    program.entries.push_back(
        {reading("graph", *graph->name(), [&] { return GraphReader(*graph, decode, is_to_be_run).read(); })});
  }
  if (stored.state() != nullptr) {
    for (const schema::StatePair* pair : *stored.state())
      program.state.push_back({decode.string(pair->output()), decode.string(pair->input())});
  }
  for (const Entry& entry : program.entries) ports_of(entry.host.graph, program.state);
  return program;
}

}  // namespace

Program read_context(Buffer file) {
  const serializer::Container container = serializer::open_container(std::move(file));
  try {
    return read_description(container, true);
  } catch (const Error& error) {
    fail("it is not valid: {}", error.what());
  }
}

std::vector<Graph> read_graphs(Buffer bytes) {
  std::vector<Graph> graphs;
  Program program = read_description(serializer::open_container(std::move(bytes)), false);
  for (Entry& entry : program.entries) {
    Graph& graph = graphs.emplace_back(std::move(entry.host.graph));
    for (const PlacedNode& node : entry.host.partitions.at(0).nodes) graph.pin_to_cpu(node.id, node.reason);
  }
  return graphs;
}

}  // namespace npuc
