#include "delegate/target/rule.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/normalization.h"

namespace npuc {
namespace {

Arithmetic arithmetic_of(const TensorType& type) {
  if (type.encoding) {
    if (size_of(type.dtype) > 2) return Arithmetic::kOther;
    return size_of(type.dtype) == 1 ? Arithmetic::kQuantized8 : Arithmetic::kQuantized16;
  }
  // clang-format off
  switch (type.dtype) {
    case DataType::kFloat32: case DataType::kFloat16: return Arithmetic::kFloat;
    case DataType::kInt32: case DataType::kInt64: return Arithmetic::kInt32;
    case DataType::kUInt8: return Arithmetic::kUInt8;
    case DataType::kBool: return Arithmetic::kBool;
    default: return Arithmetic::kOther;
  }
  // clang-format on
}

// The provider quantizes the constant parameters of a norm itself, so they may stay in float.
bool is_norm_parameter(const Candidate& c, size_t index) {
  const Op& op = c.node.op;
  return index > 0 && c.is_constant(index) &&
         (op.is<ops::LayerNorm>() || op.is<ops::BatchNorm>() || op.is<ops::GroupNorm>());
}

// An op with any float tensor is computed in float, between a Dequantize and a Quantize. A Quantize or Dequantize
// itself counts as quantized.
Arithmetic arithmetic_of(const Candidate& c) {
  if (c.node.op.is<ops::Convert>() || c.node.op.is<ops::Reinterpret>()) {
    return arithmetic_of(c.input().encoding ? c.input() : c.output());
  }
  if (!c.data().encoding) return arithmetic_of(c.data());
  for (size_t index = 0; index < c.node.inputs.size(); ++index) {
    if (is_float(c.input(index).dtype) && !is_norm_parameter(c, index)) return Arithmetic::kFloat;
  }
  if (is_float(c.output().dtype)) return Arithmetic::kFloat;
  return arithmetic_of(c.output().encoding && c.is_constant(0) ? c.output() : c.data());
}

std::string_view label_of(const Graph& graph, const Node& node) {
  const auto* norm = node.op.get_if<ops::GroupNorm>();
  if (norm != nullptr && norm->groups == graph.type(node.input(1)).elements()) return "InstanceNorm";
  return node.op.label();
}

}  // namespace

Candidate::Candidate(const Target& for_target, const Graph& in_graph, const Node& the_node)
    : target(for_target), graph(in_graph), node(the_node), label(label_of(graph, node)) {
  arithmetic = arithmetic_of(*this);
}

const TensorType& Candidate::data() const {
  return input(node.op.is<ops::Select>() || node.op.is<ops::OneHot>() ? 1 : 0);
}

std::vector<ValueId> Candidate::tensors() const {
  std::vector<ValueId> all = node.inputs;
  all.insert(all.end(), node.outputs.begin(), node.outputs.end());
  return all;
}

bool Rule::applies_to(std::string_view label) const {
  for (size_t begin = 0; begin < ops.size();) {
    const size_t end = std::min(ops.find(' ', begin), ops.size());
    if (ops.substr(begin, end - begin) == label) return true;
    begin = end + 1;
  }
  return ops.empty();
}

std::span<const Rule> all_rules() {
  static const std::vector<Rule> kRules = [] {
    std::vector<Rule> rules;
    for (const auto group : {general_rules(), weighted_rules(), spatial_rules(), resize_rules(), tensor_rules()}) {
      rules.insert(rules.end(), group.begin(), group.end());
    }
    return rules;
  }();
  return kRules;
}

}  // namespace npuc
