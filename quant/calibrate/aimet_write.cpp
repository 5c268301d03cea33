#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/block_scales.h"
#include "quant/calibrate/aimet.h"

namespace npuc::calibrate {
namespace {

using OrderedJson = nlohmann::ordered_json;

struct Entry {
  std::string name;
  TensorType type;  // Without an encoding, it stays float.
  bool is_parameter = false;
};

// The same graph in float. Each value keeps its name, and the edges take the encodings of the tensors beside them.
class FloatCopy {
 public:
  explicit FloatCopy(const Graph& graph) : graph_(graph), copies_(graph.value_count()) {
    copy_.name = graph.name;
    copy_.metadata = graph.metadata;
    for (const Port& port : graph.inputs()) {
      copies_[index_of(port.value)] = copy_.add_input(port.name, graph.type(port.value).stored());
      if (graph.encoding(port.value)) decode_input(port);
    }
    for (const NodeId id : graph.sorted_nodes()) copy_node(graph.node(id));
    for (const Port& port : graph.outputs()) copy_.add_output(port.name, copy_of(port.value));
  }

  Graph graph() && { return std::move(copy_); }
  std::vector<Entry> entries() const {
    std::vector<Entry> result;
    for (const auto& [value, type] : types_)
      result.push_back({copy_.value_name(value), type, copy_.constant(value) != nullptr});
    return result;
  }

 private:
  // Restores the Cast and Mul that became an input's encoding, as for a camera frame. Reading the float graph folds
  // them again.
  void decode_input(const Port& port) {
    ValueId& copy = *copies_[index_of(port.value)];
    const ValueId scale = copy_.add_constant(Tensor::of({}, graph_.encoding(port.value)->scale), port.name + "/scale");
    copy = copy_.add(ops::Binary{ops::Binary::Kind::kMul}, {copy_.add(ops::Cast{}, {copy}), scale});
  }

  ValueId copy_of(ValueId value) {
    std::optional<ValueId>& copy = copies_[index_of(value)];
    if (copy) return *copy;
    const Tensor& constant = *graph_.constant(value);
    copy = copy_.add_constant(constant.type.encoding ? Tensor::of(constant.type.shape, constant.to_floats()) : constant,
                              graph_.value_name(value));
    if (constant.type.encoding) types_[*copy] = constant.type;
    return *copy;
  }

  // A Quantize or a Dequantize with nothing else on its float side is only that tensor's encoding.
  bool dissolves(const Node& node) {
    if (!node.op.is<ops::Convert>()) return false;
    const ValueId input = copy_of(node.input());
    if (graph_.encoding(node.output())) {
      if (graph_.encoding(node.input()) || graph_.sole_reader(node.input()) == nullptr) return false;
      types_[input] = graph_.type(node.output());
    } else if (graph_.is_output(node.output())) {
      if (copy_.is_input(input) || !named_for_port_.insert(input).second) return false;
      copy_.set_value_name(input, graph_.value_name(node.output()));
    }
    copies_[index_of(node.output())] = input;
    return true;
  }

  void copy_node(const Node& node) {
    if (dissolves(node)) return;
    require(!node.op.is_on_stored_values(), "{} works on stored integers, which a float model cannot hold",
            describe(node));
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
    // AIMET has no quantizer after an Identity or a Reshape, and refuses an entry there. A Clip with no bounds has one.
    const Op op = node.op.is<ops::Convert>() ? Op(ops::Clamp{}) : node.op;
    // A float entry on a weight keeps its op in float, whatever is around it.
    if (ops::is_weighted(op) && graph_.constant(node.input(1)) != nullptr)
      types_[inputs[1]] = graph_.type(node.input(1));
    const Sources sources =
        node.op.is<ops::Convert>() ? Sources{graph_.value_name(node.output()) + "/Clip"} : node.sources;
    const std::vector<ValueId> outputs = copy_.add_node(op, std::move(inputs), sources).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId original = node.output(i);
      copies_[index_of(original)] = outputs[i];
      copy_.set_value_name(outputs[i], graph_.value_name(original));
      const bool computes_in_float =
          graph_.type(original).dtype == DataType::kFloat32 && !op.is<ops::Cast>() && !op.selects_values();
      if (graph_.encoding(original) || computes_in_float) types_[outputs[i]] = graph_.type(original);
    }
  }

  const Graph& graph_;
  Graph copy_;
  std::vector<std::optional<ValueId>> copies_;
  std::map<ValueId, TensorType> types_;
  std::set<ValueId> named_for_port_;
};

// AIMET has one number for a block's whole kernel, where ONNX repeats it for each tap.
TensorType with_one_tap(const TensorType& type) {
  if (!type.encoding || !type.encoding->is_per_block() || type.rank() <= 2) return type;
  const int64_t taps = strides_of(type.shape)[1];
  bool repeats = true;
  const auto thin = [&](auto& values) {
    for (size_t i = 0; i < values.size(); ++i) repeats = repeats && values[i] == values[i - i % taps];
    for (size_t i = 0; i < values.size(); i += taps) values[i / taps] = values[i];
    values.resize(values.size() / taps);
  };
  TensorType thinned = type;
  std::fill(thinned.shape.begin() + 2, thinned.shape.end(), 1);
  thin(thinned.encoding->scale);
  thin(thinned.encoding->zero_point);
  if (thinned.encoding->expansion) thin(thinned.encoding->expansion->multiplier);
  return repeats ? thinned : type;
}

template <class T>
OrderedJson nested(std::span<const T> values, std::span<const int64_t> shape) {
  if (shape.empty()) return values[0];
  OrderedJson list = OrderedJson::array();
  const size_t part = values.size() / shape[0];
  for (int64_t i = 0; i < shape[0]; ++i) list.push_back(nested(values.subspan(i * part, part), shape.subspan(1)));
  return list;
}

OrderedJson entry_2_0(const Entry& entry) {
  const Encoding& encoding = *entry.type.encoding;
  OrderedJson json = {
      {"name", entry.name},
      {"output_dtype", fmt::format("{}int{}", is_signed_integer(encoding.dtype) ? "" : "u", encoding.bits)}};
  Shape shape;
  if (encoding.axis)
    shape = encoding.is_per_block() ? encoding.scale_shape(entry.type.shape) : Shape{std::ssize(encoding.scale)};
  if (encoding.expansion) {
    Shape channels(shape.size(), 1);
    channels[encoding.expansion->channel_axis] = std::ssize(encoding.expansion->channel_scale);
    json["per_block_int_scale"] = nested<uint8_t>(encoding.expansion->multiplier, shape);
    json["per_channel_float_scale"] = nested<float>(encoding.expansion->channel_scale, channels);
  } else {
    json["y_scale"] = nested<float>(encoding.scale, shape);
  }
  if (encoding.zero_point != std::vector<int32_t>(encoding.scale.size()))
    json["y_zero_point"] = nested<int32_t>(encoding.zero_point, shape);
  if (encoding.axis) json["axis"] = *encoding.axis;
  if (encoding.is_per_block()) json["block_size"] = encoding.block_size;
  return json;
}

int64_t offset_of(const Encoding& encoding, size_t index) { return encoding.min() - encoding.zero_point[index]; }

OrderedJson entry_1_0(const Entry& entry) {
  if (!entry.type.encoding) return {{"name", entry.name}, {"enc_type", "PER_TENSOR"}, {"dtype", "FLOAT"}, {"bw", 16}};
  const Encoding& encoding = *entry.type.encoding;
  Ints offsets;
  for (size_t i = 0; i < encoding.scale.size(); ++i) offsets.push_back(offset_of(encoding, i));
  OrderedJson json = {{"name", entry.name},
                      {"enc_type", encoding.axis ? "PER_CHANNEL" : "PER_TENSOR"},
                      {"dtype", "INT"},
                      {"bw", encoding.bits},
                      {"is_sym", encoding.is_symmetric()},
                      {"scale", encoding.scale},
                      {"offset", offsets}};
  if (!encoding.is_per_block()) return json;
  const Shape blocks = encoding.scale_shape(entry.type.shape);
  require(encoding.axis == 1 && element_count(blocks) == blocks[0] * blocks[1],
          "version 1.0.0 cannot hold the blocks of {}; write 2.0.0", quote(entry.name));
  json["enc_type"] = encoding.expansion ? "LPBQ" : "PER_BLOCK";
  json["block_size"] = encoding.block_size;
  if (encoding.expansion) {
    json["bw"] = 8;
    json["compressed_bw"] = encoding.bits;
    json["scale"] = encoding.expansion->channel_scale;
    json["offset"] = Ints(encoding.expansion->channel_scale.size(), -128);
    json["per_block_int_scale"] = encoding.expansion->multiplier;
  }
  return json;
}

OrderedJson entry_0_6(const Entry& entry) {
  if (!entry.type.encoding) return OrderedJson::array({{{"bitwidth", 16}, {"dtype", "float"}}});
  const Encoding& encoding = *entry.type.encoding;
  require(!encoding.is_per_block(), "version 0.6.1 cannot hold the blocks of {}; write 2.0.0", quote(entry.name));
  OrderedJson channels = OrderedJson::array();
  for (size_t i = 0; i < encoding.scale.size(); ++i) {
    const double scale = encoding.scale[i];
    const int64_t offset = offset_of(encoding, i);
    channels.push_back({{"bitwidth", encoding.bits},
                        {"dtype", "int"},
                        {"is_symmetric", encoding.is_symmetric() ? "True" : "False"},
                        {"min", static_cast<double>(offset) * scale},
                        {"max", static_cast<double>(encoding.max() - encoding.zero_point[i]) * scale},
                        {"scale", scale},
                        {"offset", offset}});
  }
  return channels;
}

}  // namespace

Dequantized split_off_encodings(const Graph& graph, const std::string& version) {
  FloatCopy copy(graph);
  OrderedJson root = {{"version", version}};
  if (version == "2.0.0") {
    root["encodings"] = OrderedJson::array();
  } else {
    if (version != "1.0.0" && version != "0.6.1")
      fail_usage("{} takes 2.0.0, 1.0.0 or 0.6.1, not {}", spelled::option("encodings_version"), quote(version));
    root["activation_encodings"] = root["param_encodings"] =
        version == "1.0.0" ? OrderedJson::array() : OrderedJson::object();
  }
  for (Entry& entry : copy.entries()) {
    entry.type = quant::with_two_levels(with_one_tap(entry.type));
    if (version == "2.0.0" && !entry.type.encoding) {
      root["float_tensors"].push_back(entry.name);  // That version has no entry for a float, and AIMET skips this key.
    } else if (version == "2.0.0") {
      root["encodings"].push_back(entry_2_0(entry));
    } else if (OrderedJson& list = root[entry.is_parameter ? "param_encodings" : "activation_encodings"];
               list.is_array()) {
      list.push_back(entry_1_0(entry));
    } else {
      list[entry.name] = entry_0_6(entry);
    }
  }
  return {std::move(copy).graph(), root.dump(1, ' ', true, OrderedJson::error_handler_t::replace) + "\n"};
}

}  // namespace npuc::calibrate
