#include "frontend/file/reader.h"

#include <climits>
#include <cstring>

#include <onnx/onnx_pb.h>

#include "core/support/file_kind.h"
#include "core/support/text.h"
#include "frontend/file/external_data.h"
#include "frontend/file/field_numbers.h"
#include "frontend/tensor_proto.h"

namespace npuc {
namespace frontend {
namespace {

bool parse(const Buffer& bytes, google::protobuf::Message& message) {
  return bytes.size() <= INT_MAX && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

Names newer_fields(const google::protobuf::UnknownFieldSet& fields, int number) {
  Names values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::string newer_field(const google::protobuf::UnknownFieldSet& fields, int number) {
  const Names values = newer_fields(fields, number);
  return values.empty() ? "" : values.back();
}

std::string domain_of(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets read_opsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const onnx::OperatorSetIdProto& opset : imports) opsets[domain_of(opset.domain())] = opset.version();
  return opsets;
}

// The lowest `width` bytes of each entry.
template <class T>
Buffer narrowed(const google::protobuf::RepeatedField<T>& entries, size_t width = sizeof(T)) {
  MutableBuffer result(entries.size() * width);
  for (int i = 0; i < entries.size(); ++i) std::memcpy(result.data() + i * width, &entries[i], width);
  return std::move(result).freeze();
}

Buffer typed_data(const onnx::TensorProto& tensor, ElementType type) {
  if (type == ElementType::kFloat32) return narrowed(tensor.float_data());
  if (type == ElementType::kFloat64) return narrowed(tensor.double_data());
  if (type == ElementType::kInt64) return narrowed(tensor.int64_data());
  const size_t width = std::max(bits_of(type) / 8, 1);  // Types under a byte are packed a byte to an entry.
  if (type == ElementType::kUInt32 || type == ElementType::kUInt64) return narrowed(tensor.uint64_data(), width);
  return narrowed(tensor.int32_data(), width);
}

ValueInfo read_value_info(const onnx::ValueInfoProto& proto) {
  ValueInfo info{.name = proto.name()};
  if (!proto.type().has_tensor_type()) {
    info.other_type = proto.type().SerializeAsString();
    return info;
  }
  const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
  info.type = static_cast<ElementType>(type.elem_type());
  if (!type.has_shape()) return info;
  std::vector<Dimension>& shape = info.shape.emplace();
  for (const auto& dim : type.shape().dim())
    shape.push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
  return info;
}

// Turns Protobuf messages into model.h's structs, and moves the weights out of them. Protobuf limits how deep messages
// nest, which bounds the recursion here.
class Reader {
 public:
  explicit Reader(const std::string& path) : external_(path) {}

  Names external_files() const { return external_.files(); }

  StoredTensor read(onnx::TensorProto& proto) {
    StoredTensor tensor{proto.name(), static_cast<ElementType>(proto.data_type()),
                        Shape(proto.dims().begin(), proto.dims().end())};
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      tensor.read_external = find_external(proto);
    } else if (proto.has_raw_data()) {
      const auto bytes = std::make_shared<const std::string>(std::move(*proto.mutable_raw_data()));
      tensor.data = Buffer(bytes, std::as_bytes(std::span(*bytes)));
    } else if (find_dtype(tensor.type)) {
      tensor.data = typed_data(proto, tensor.type);
      onnx::TensorProto().Swap(&proto);
    } else {
      tensor.verbatim = proto.SerializeAsString();
    }
    return tensor;
  }

  OnnxGraph read(onnx::GraphProto& proto) {
    require(proto.sparse_initializer().empty(), "sparse initializers are not supported; store them dense");
    OnnxGraph graph{.name = proto.name(), .nodes = read(*proto.mutable_node())};
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) graph.initializers.push_back(read(tensor));
    for (const onnx::ValueInfoProto& info : proto.input()) graph.inputs.push_back(read_value_info(info));
    for (const onnx::ValueInfoProto& info : proto.output()) graph.outputs.push_back(read_value_info(info));
    for (const onnx::ValueInfoProto& info : proto.value_info()) graph.value_infos.push_back(read_value_info(info));
    return graph;
  }

  OnnxFunction read(onnx::FunctionProto& proto) {
    OnnxFunction function{.domain = domain_of(proto.domain()),
                          .overload = newer_field(proto.unknown_fields(), kFunctionOverloadField),
                          .opsets = read_opsets(proto.opset_import()),
                          .verbatim = proto.SerializeAsString()};
    function.body = {.name = proto.name(), .nodes = read(*proto.mutable_node())};
    for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
    for (const std::string& bytes : newer_fields(proto.unknown_fields(), kFunctionDefaultsField)) {
      onnx::AttributeProto attribute;
      if (!attribute.ParseFromString(bytes)) fail("the function {} is damaged", quote(proto.name()));
      function.defaults.push_back({attribute.name(), read(attribute)});
    }
    return function;
  }

 private:
  std::function<Buffer()> find_external(const onnx::TensorProto& proto) {
    std::map<std::string, std::string> entries;
    for (const onnx::StringStringEntryProto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    try {
      // Without a length, a tensor takes what it needs.
      const Shape shape(proto.dims().begin(), proto.dims().end());
      check_shape(shape);
      const int64_t bits = element_count(shape) * bits_of(static_cast<ElementType>(proto.data_type()));
      entries.emplace("length", std::to_string((bits + 7) / 8));
      return external_.find(entries);
    } catch (const Error& error) {
      fail("the tensor {}: {}", quote(proto.name()), error.what());
    }
  }

  OnnxAttribute::Value read(onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    // The oldest files give no attribute type, so the field that is set decides.
    const auto is = [&](Proto::AttributeType type, bool is_set) {
      return proto.ref_attr_name().empty() && (proto.type() == Proto::UNDEFINED ? is_set : proto.type() == type);
    };
    if (is(Proto::INT, proto.has_i())) return proto.i();
    if (is(Proto::FLOAT, proto.has_f())) return proto.f();
    if (is(Proto::STRING, proto.has_s())) return proto.s();
    if (is(Proto::INTS, !proto.ints().empty())) return Ints(proto.ints().begin(), proto.ints().end());
    if (is(Proto::FLOATS, !proto.floats().empty())) return std::vector(proto.floats().begin(), proto.floats().end());
    if (is(Proto::STRINGS, !proto.strings().empty())) return Names(proto.strings().begin(), proto.strings().end());
    if (is(Proto::TENSOR, proto.has_t())) return std::make_shared<const StoredTensor>(read(*proto.mutable_t()));
    if (is(Proto::GRAPH, proto.has_g())) return std::make_shared<const OnnxGraph>(read(*proto.mutable_g()));
    return OnnxAttribute::Verbatim{proto.SerializeAsString()};
  }

  std::vector<OnnxNode> read(google::protobuf::RepeatedPtrField<onnx::NodeProto>& protos) {
    std::vector<OnnxNode> nodes;
    nodes.reserve(protos.size());
    for (onnx::NodeProto& proto : protos) {
      OnnxNode node{.name = proto.name(),
                    .op_type = proto.op_type(),
                    .inputs = Names(proto.input().begin(), proto.input().end()),
                    .outputs = Names(proto.output().begin(), proto.output().end()),
                    .domain = domain_of(proto.domain()),
                    .overload = newer_field(proto.unknown_fields(), kNodeOverloadField)};
      for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
        node.attributes.push_back({attribute.name(), read(attribute), attribute.ref_attr_name()});
        if (const auto* graph = std::get_if<std::shared_ptr<const OnnxGraph>>(&node.attributes.back().value)) {
          for (std::string& name : free_names(**graph)) node.captured.push_back(std::move(name));
        }
      }
      nodes.push_back(std::move(node));
    }
    name_nodes(nodes);
    return nodes;
  }

  ExternalData external_;
};

[[noreturn]] void refuse(const Buffer& bytes, const std::string& path) {
  const std::string what = path.empty() ? "the model" : quote(path);
  if (const KnownFile* known = identify_file(bytes.bytes()))
    fail("{} is not an ONNX model: {}", what, known->explanation());
  require(bytes.size() > 0, "{} is empty", what);
  require(bytes.size() <= INT_MAX, "{} is over 2 GiB, which no ONNX file can be; save it with external data", what);
  fail("{} is not an ONNX model, or is damaged or cut short", what);
}

}  // namespace

Model read_model(Buffer bytes, const std::string& path) {
  onnx::ModelProto proto;
  if (!parse(bytes, proto) || !proto.has_graph()) refuse(bytes, path);
  // The opsets come last in a file, so a model without them is probably truncated.
  if (proto.opset_import().empty() && proto.ir_version() >= 3) refuse(bytes, path);
  bytes = {};

  Reader reader(path);
  Model model{proto.ir_version(), read_opsets(proto.opset_import()), reader.read(*proto.mutable_graph())};
  for (onnx::FunctionProto& function : *proto.mutable_functions()) model.functions.push_back(reader.read(function));
  for (const onnx::StringStringEntryProto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  model.files = reader.external_files();
  if (!path.empty()) model.files.insert(model.files.begin(), path);
  return model;
}

}  // namespace frontend

OnnxTensor parse_onnx_tensor(const Buffer& bytes) {
  onnx::TensorProto proto;
  require(frontend::parse(bytes, proto) && proto.has_data_type(), "it is not an ONNX TensorProto");
  const frontend::StoredTensor stored = frontend::Reader("").read(proto);
  return {stored.name, frontend::decode(stored)};
}

}  // namespace npuc
