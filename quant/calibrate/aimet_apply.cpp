#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/provenance.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/calibrate/aimet.h"

namespace npuc::calibrate {
namespace {

using ValuesByName = std::map<std::string, std::vector<ValueId>>;

// A constant is often there more than once, as the importer prepares it for each reader.
ValuesByName values_by_name(const Graph& graph) {
  ValuesByName result;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    std::set<std::string> names;
    if (graph.producer(value) == nullptr) names.insert(graph.value_name(value));
    for (const Origin& origin : graph.origins(value)) names.insert(origin.name);
    for (const std::string& name : names) result[name].push_back(value);
  }
  return result;
}

// The weight's output and input channel axes, as the op that reads it sees them, perhaps through a Transpose.
ops::WeightAxes axes_of(const Graph& graph, ValueId weight) {
  const int64_t rank = graph.type(weight).rank();
  Ints permutation = identity_permutation(rank);
  for (ValueId value = weight; !graph.uses(value).empty() && rank >= 2;) {
    const Use use = graph.uses(value)[0];
    const Node& node = graph.node(use.node);
    ops::WeightAxes axes{};
    if (const auto* transpose = node.op.get_if<ops::Transpose>()) {
      permutation = permuted(permutation, transpose->permutation);
      value = node.output();
      continue;
    }
    if (const auto* product = node.op.get_if<ops::MatMul>()) {
      const bool outputs_last = use.slot == 1 ? !product->transpose_b : product->transpose_a;
      axes = outputs_last ? ops::WeightAxes{rank - 1, rank - 2} : ops::WeightAxes{rank - 2, rank - 1};
    } else if (ops::is_weighted(node.op) && use.slot == 1) {
      axes = ops::weight_axes(node.op, rank);
    } else {
      break;
    }
    return {permutation[axes.output], permutation[axes.input]};
  }
  return {0, 1};
}

// A block's number for each of its positions. The file lists them in the tensor's own order, or, before 2.0.0, by
// output channel and then by block, once for the whole kernel.
template <class T>
std::vector<T> for_each_block(const std::vector<T>& given, const Encoding& encoding, const Shape& shape,
                              int64_t channel_axis, bool has_axis) {
  const Shape blocks = encoding.scale_shape(shape);
  const int64_t count = element_count(blocks);
  if (given.empty() || (has_axis && std::ssize(given) == count)) return given;
  const int64_t axis = *encoding.axis;
  require(std::ssize(given) == blocks[channel_axis] * blocks[axis],
          "{} block values do not fit the shape {} in blocks of {}", given.size(), to_string(shape),
          encoding.block_size);
  const Ints strides = strides_of(blocks);
  std::vector<T> result(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t channel = i / strides[channel_axis] % blocks[channel_axis];
    const int64_t block = i / strides[axis] % blocks[axis];
    result[i] = given[has_axis && axis < channel_axis ? block * blocks[channel_axis] + channel
                                                      : channel * blocks[axis] + block];
  }
  return result;
}

void set_blocks(Encoding& encoding, const GivenEncoding& given, const Shape& shape, int64_t channel_axis) {
  require(shape.size() >= 2 && channel_axis != encoding.axis, "its blocks do not run along the input channels");
  const auto spread = [&](const auto& values) {
    return for_each_block(values, encoding, shape, channel_axis, given.axis.has_value());
  };
  encoding.zero_point = spread(given.zero_point);
  if (given.multiplier.empty()) {
    encoding.scale = spread(given.scale);
    return;
  }
  require(std::ssize(given.scale) == shape[channel_axis], "{} channel scales do not fit the shape {}",
          given.scale.size(), to_string(shape));
  const BlockExpansion expansion{channel_axis, given.scale, spread(given.multiplier)};
  const int64_t stride = strides_of(encoding.scale_shape(shape))[channel_axis];
  encoding.scale.clear();
  for (size_t block = 0; block < expansion.multiplier.size(); ++block) {
    encoding.scale.push_back(given.scale[block / stride % given.scale.size()] *
                             static_cast<float>(expansion.multiplier[block]));
  }
  encoding.expansion = expansion;
}

Encoding encoding_for_value(const Graph& graph, ValueId value, const GivenEncoding& given) {
  using enum DataType;
  const TensorType& type = graph.type(value);
  const DataType narrow = given.is_signed ? kInt8 : kUInt8;
  const DataType wide = given.is_signed ? kInt16 : kUInt16;
  Encoding encoding{.dtype = given.bits == 32 ? kInt32 : (given.bits == 16 ? wide : narrow),
                    .bits = given.bits,
                    .scale = given.scale,
                    .zero_point = given.zero_point,
                    .block_size = given.block_size};
  require(given.multiplier.empty() || given.block_size > 0, "it has block multipliers and no block size");
  if (given.scale.size() > 1 || given.block_size > 0) {
    const ops::WeightAxes axes = axes_of(graph, value);
    const int64_t axis = given.axis.value_or(given.block_size > 0 ? axes.input : axes.output);
    encoding.axis = axis < 0 ? axis + type.rank() : axis;
    require(*encoding.axis >= 0 && *encoding.axis < type.rank(), "it has no axis {}", axis);
    if (given.block_size > 0) set_blocks(encoding, given, type.shape, axes.output);
  }
  if (encoding.zero_point.empty()) encoding.zero_point.resize(encoding.scale.size());
  encoding.check(type.shape);
  return encoding;
}

void put_pair(Graph& graph, ValueId value, const Encoding& encoding) {
  const std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
  const Tensor* constant = graph.constant(value);
  const ValueId stored =
      constant != nullptr
          ? graph.add_constant(Tensor::from_floats(constant->type.encoded_as(encoding), constant->to_floats()),
                               graph.value_name(value))
          : graph.add(ops::Convert{}, {value}, {}, encoding);
  const ValueId real = graph.add(ops::Convert{}, {stored});
  copy_origins(graph, value, stored);
  for (const Use use : uses) graph.set_input(use, real);
  for (size_t port = 0; port < graph.outputs().size(); ++port) {
    if (graph.outputs()[port].value == value) graph.set_output(port, real);
  }
}

void keep_in_float(const Graph& graph, ValueId value, std::set<std::string>& layers) {
  if (const Node* producer = graph.producer(value)) layers.insert(layer_name(*producer));
  for (const Use use : graph.uses(value)) layers.insert(layer_name(graph.node(use.node)));
}

// By how much the node shrinks negative values: for a PRelu, on average.
std::optional<float> slope_of(const Graph& graph, const Node& node) {
  if (const auto* unary = node.op.get_if<ops::Unary>()) {
    return unary->kind == ops::Unary::Kind::kLeakyRelu ? std::optional(std::abs(unary->alpha)) : std::nullopt;
  }
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary == nullptr || binary->kind != ops::Binary::Kind::kPrelu) return std::nullopt;
  const Tensor* slopes = graph.constant(node.input(1));
  if (slopes == nullptr || slopes->type.elements() == 0) return std::nullopt;
  float sum = 0;
  for (const float slope : slopes->to_floats()) sum += std::abs(slope);
  return sum / static_cast<float>(slopes->type.elements());
}

GivenEncoding before_slope(std::string name, const GivenEncoding& after, float slope) {
  // A slope near 0 would spend the whole grid on values that it then flattens.
  constexpr float kMostNegativeShare = 0.75F;
  const float steps = std::ldexp(1.0F, after.bits) - 1;
  const float zero = (after.zero_point.empty() ? 0 : static_cast<float>(after.zero_point[0])) +
                     (after.is_signed ? (steps + 1) / 2 : 0);
  const float above = std::max(steps - zero, 1.0F);
  const float below =
      slope > 0 ? std::min(zero / slope, std::max(zero, above * kMostNegativeShare / (1 - kMostNegativeShare))) : 0;
  const float growth = (below + above) / steps;
  return {.name = std::move(name),
          .bits = after.bits,
          .scale = {after.scale[0] * growth},
          .zero_point = {static_cast<int32_t>(std::round(below / growth))}};
}

}  // namespace

std::vector<GivenEncoding> with_derived_encodings(const Graph& graph, std::vector<GivenEncoding> encodings,
                                                  Report& report) {
  std::map<std::string, GivenEncoding> by_name;
  for (const GivenEncoding& given : encodings) by_name[given.name] = given;
  const auto entry_of = [&](ValueId value) -> const GivenEncoding* {
    for (const Origin& origin : graph.origins(value)) {
      if (const auto found = by_name.find(origin.name); found != by_name.end()) return &found->second;
    }
    return nullptr;
  };
  std::vector<std::string> derived;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const std::optional<float> slope = slope_of(graph, node);
    const GivenEncoding* after = slope ? entry_of(node.output()) : nullptr;
    if (!slope || after == nullptr || after->scale.size() != 1 || after->bits > 16) continue;
    const Node* producer = graph.producer(node.input());
    if (producer == nullptr || producer->op.selects_values() || graph.sole_reader(node.input()) == nullptr) continue;
    if (entry_of(node.input()) != nullptr || graph.origins(node.input()).empty()) continue;
    derived.push_back(graph.origins(node.input())[0].name);
    encodings.push_back(before_slope(derived.back(), *after, *slope));
  }
  if (derived.empty()) return encodings;
  report.push_back(
      {Remark::Kind::kWarning,
       "derived-encodings",
       {},
       fmt::format("the encodings leave out {}, so each range was worked out from the activation after it; "
                   "{} would measure it",
                   quote_list(derived), spelled::option("calibration"))});
  return encodings;
}

std::vector<LayerChoice> apply_encodings(Graph& graph, const std::vector<GivenEncoding>& encodings, bool is_cut,
                                         Report& report) {
  const ValuesByName values = values_by_name(graph);
  std::set<std::string> float_layers;
  std::set<std::string> seen;
  std::vector<std::pair<ValueId, Encoding>> pairs;
  std::vector<std::string> unknown;
  for (const GivenEncoding& given : encodings) {
    require(seen.insert(given.name).second, "the encodings list {} twice", quote(given.name));
    const auto found = values.find(given.name);
    if (found == values.end()) {
      unknown.push_back(given.name);
      continue;
    }
    for (const ValueId value : found->second) {
      try {
        require(graph.type(value).dtype == DataType::kFloat32, "the tensor is {}", name_of(graph.type(value).dtype));
        if (given.bits == kFloatBits) {
          keep_in_float(graph, value, float_layers);
        } else {
          pairs.emplace_back(value, encoding_for_value(graph, value, given));
        }
      } catch (const Error& error) {
        fail("the encoding of {} does not fit: {}", quote(given.name), error.what());
      }
    }
  }
  if (!unknown.empty()) {
    const std::string message =
        fmt::format("the encodings name {} that npuc folded into other ops{}: {}",
                    count_of(std::ssize(unknown), "tensor"), is_cut ? " or cut off" : "", quote_list(unknown));
    report.push_back({Remark::Kind::kWarning, "unused-encodings", {}, message});
  }
  // Each pair goes in before those already there, so where two names share a value, the first listed acts first.
  for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) put_pair(graph, pair->first, pair->second);
  graph.compact();
  std::vector<LayerChoice> layers;
  for (const std::string& name : float_layers) layers.push_back(choice_for(name, kFp16));
  return layers;
}

}  // namespace npuc::calibrate
