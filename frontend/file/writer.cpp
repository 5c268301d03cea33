#include "frontend/file/writer.h"

#include <filesystem>

#include <onnx/onnx_pb.h>

#include "core/support/checked.h"
#include "core/support/text.h"
#include "frontend/file/field_numbers.h"

namespace npuc::frontend {
namespace {

// Smaller tensors stay in the model, where shape inference can read them.
constexpr size_t kSmallestExternal = 1024;
constexpr int64_t kExternalAlignment = 4096;

void restore(const std::string& bytes, google::protobuf::Message& message) {
  require(message.ParseFromString(bytes), "internal error: a message that was read cannot be written");
}

void write_value_info(const ValueInfo& info, onnx::ValueInfoProto& proto) {
  proto.set_name(info.name);
  if (!info.other_type.empty()) restore(info.other_type, *proto.mutable_type());
  if (info.type == ElementType::kUndefined) return;
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(info.type));
  if (!info.shape) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Dimension& dimension : *info.shape) {
    auto& dim = *shape.add_dim();
    if (dimension.size >= 0) dim.set_dim_value(dimension.size);
    if (!dimension.symbol.empty()) dim.set_dim_param(dimension.symbol);
  }
}

// Builds the messages without the large tensors' bytes, and then puts those bytes in the model or in an external data
// file.
class Writer {
 public:
  explicit Writer(const Model& model) {
    proto_.set_ir_version(model.ir_version);
    proto_.set_producer_name("npuc");
    for (const auto& [domain, version] : model.opsets) {
      onnx::OperatorSetIdProto& opset = *proto_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    for (const auto& [key, value] : model.metadata) {
      onnx::StringStringEntryProto& entry = *proto_.add_metadata_props();
      entry.set_key(key);
      entry.set_value(value);
    }
    write(model.graph, *proto_.mutable_graph());
    for (const OnnxFunction& function : model.functions) restore(function.verbatim, *proto_.add_functions());
  }

  size_t size_in_one_file() const {
    constexpr size_t kFraming = 32;  // More than the tags and lengths around a tensor's bytes.
    size_t size = proto_.ByteSizeLong();
    for (const auto& [tensor, data] : large_) size += data.size() + kFraming;
    return size;
  }

  void put_weights_in(AtomicFile& file) {
    int64_t offset = 0;
    for (const auto& [tensor, data] : large_) {
      const int64_t start = round_up(offset, kExternalAlignment);
      file.write(std::string(start - offset, '\0'));
      file.write(data.bytes());
      offset = start + static_cast<int64_t>(data.size());
      tensor->set_data_location(onnx::TensorProto::EXTERNAL);
      add_entry(*tensor, "location", std::filesystem::path(file.path()).filename());
      add_entry(*tensor, "offset", std::to_string(start));
      add_entry(*tensor, "length", std::to_string(data.size()));
    }
    large_.clear();
  }

  std::string serialize() {
    if (const size_t size = size_in_one_file(); size > kLargestOnnxFile) {
      fail("the model takes {}, and ONNX holds at most 2 GiB in one piece", format_bytes(static_cast<int64_t>(size)));
    }
    for (const auto& [tensor, data] : large_) tensor->set_raw_data(data.data(), data.size());
    return proto_.SerializeAsString();
  }

 private:
  static void add_entry(onnx::TensorProto& tensor, const std::string& key, const std::string& value) {
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }

  void write(const StoredTensor& tensor, onnx::TensorProto& proto) {
    if (!tensor.verbatim.empty()) return restore(tensor.verbatim, proto);
    proto.set_name(tensor.name);
    proto.set_data_type(static_cast<int32_t>(tensor.type));
    proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
    const Buffer data = tensor.bytes();
    if (data.size() >= kSmallestExternal) {
      large_.emplace_back(&proto, data);
    } else if (data.size() > 0) {
      proto.set_raw_data(data.data(), data.size());
    }
  }

  void write(const OnnxAttribute& attribute, onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    proto.set_name(attribute.name);
    const OnnxAttribute::Value* value = &attribute.value;
    if (const auto* integer = std::get_if<int64_t>(value)) {
      proto.set_type(Proto::INT);
      proto.set_i(*integer);
    } else if (const auto* real = std::get_if<float>(value)) {
      proto.set_type(Proto::FLOAT);
      proto.set_f(*real);
    } else if (const auto* text = std::get_if<std::string>(value)) {
      proto.set_type(Proto::STRING);
      proto.set_s(*text);
    } else if (const auto* integers = std::get_if<Ints>(value)) {
      proto.set_type(Proto::INTS);
      proto.mutable_ints()->Add(integers->begin(), integers->end());
    } else if (const auto* reals = std::get_if<std::vector<float>>(value)) {
      proto.set_type(Proto::FLOATS);
      proto.mutable_floats()->Add(reals->begin(), reals->end());
    } else if (const auto* texts = std::get_if<Names>(value)) {
      proto.set_type(Proto::STRINGS);
      proto.mutable_strings()->Add(texts->begin(), texts->end());
    } else if (const auto* tensor = std::get_if<std::shared_ptr<const StoredTensor>>(value)) {
      proto.set_type(Proto::TENSOR);
      write(**tensor, *proto.mutable_t());
    } else if (const auto* graph = std::get_if<std::shared_ptr<const OnnxGraph>>(value)) {
      proto.set_type(Proto::GRAPH);
      write(**graph, *proto.mutable_g());
    } else {
      restore(std::get<OnnxAttribute::Verbatim>(*value).message, proto);
    }
  }

  void write(const OnnxNode& node, onnx::NodeProto& proto) {
    proto.set_name(node.name);
    proto.set_op_type(node.op_type);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    if (!node.overload.empty()) proto.mutable_unknown_fields()->AddLengthDelimited(kNodeOverloadField, node.overload);
    proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
    proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
    for (const OnnxAttribute& attribute : node.attributes) write(attribute, *proto.add_attribute());
  }

  void write(const OnnxGraph& graph, onnx::GraphProto& proto) {
    proto.set_name(graph.name.empty() ? "graph" : graph.name);
    for (const OnnxNode& node : graph.nodes) write(node, *proto.add_node());
    for (const StoredTensor& tensor : graph.initializers) write(tensor, *proto.add_initializer());
    for (const ValueInfo& info : graph.inputs) write_value_info(info, *proto.add_input());
    for (const ValueInfo& info : graph.outputs) write_value_info(info, *proto.add_output());
    for (const ValueInfo& info : graph.value_infos) write_value_info(info, *proto.add_value_info());
  }

  onnx::ModelProto proto_;
  std::vector<std::pair<onnx::TensorProto*, Buffer>> large_;
};

}  // namespace

void write_model(const Model& model, OutputFiles& files, const std::string& path, size_t limit) {
  AtomicFile& file = files.open(path);
  Writer writer(model);
  if (writer.size_in_one_file() > limit) writer.put_weights_in(files.open(path + ".data"));
  file.write(writer.serialize());
}

std::string serialize_model(const Model& model) { return Writer(model).serialize(); }

}  // namespace npuc::frontend
