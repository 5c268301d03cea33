#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"
#include "delegate/target/legality.h"
#include "delegate/target/op_support.h"
#include "delegate/target/target.h"

namespace npuc {

// A node that a rule looks at.
struct Candidate {
  Candidate(const Target& for_target, const Graph& in_graph, const Node& the_node);

  const Target& target;
  const Graph& graph;
  const Node& node;
  std::string_view label;  // Its row in supported_ops(), if it has one.
  Arithmetic arithmetic;

  template <OpStruct T>
  const T& op() const {
    return node.op.get<T>();
  }

  const TensorType& input(size_t index = 0) const { return graph.type(node.input(index)); }
  const TensorType& output() const { return graph.type(node.output()); }
  bool is_constant(size_t index) const { return graph.constant(node.input(index)) != nullptr; }
  bool is_quantized() const { return arithmetic == Arithmetic::kQuantized8 || arithmetic == Arithmetic::kQuantized16; }

  // The operand that decides the arithmetic: not a condition, and not an index.
  const TensorType& data() const;

  // Inputs, then outputs.
  std::vector<ValueId> tensors() const;
};

// A description of what breaks a rule, or nothing if the rule holds.
using Finding = std::optional<std::string>;

template <class... Args>
Finding found_if(bool broken, fmt::format_string<Args...> format, Args&&... args) {
  if (!broken) return std::nullopt;
  return fmt::vformat(format, fmt::make_format_args(args...));
}

// A legality rule. One entry gives the check, the reason for a CPU fallback, and a line of docs/ops.md.
struct Rule {
  std::string_view id;
  std::string_view ops;  // Labels with spaces between them. Empty for all ops.
  std::string_view requirement;
  std::string_view advice;
  Finding (*check)(const Candidate&);
  Remedy remedy = Remedy::kNone;

  bool applies_to(std::string_view label) const;
};

std::span<const Rule> general_rules();
std::span<const Rule> weighted_rules();
std::span<const Rule> spatial_rules();
std::span<const Rule> resize_rules();
std::span<const Rule> tensor_rules();

// All of the above, in that order.
std::span<const Rule> all_rules();

}  // namespace npuc
