#pragma once

#include <optional>

#include "core/ir/ops/elementwise.h"
#include "core/rewrite/patch.h"

// Small helpers for recognizing patterns of ops.
namespace npuc::canonical {

bool is_binary(const Node& node, ops::Binary::Kind kind);
bool is_unary(const Node& node, ops::Unary::Kind kind);

// The producer of a value that is not encoded and is no output. A pattern looks only through these, so it never
// swallows a Q/DQ pair.
const Node* float_producer(const Graph& graph, ValueId value);
const Node* float_producer(const Graph& graph, ValueId value, ops::Binary::Kind kind);
const Node* float_producer(const Graph& graph, ValueId value, ops::Unary::Kind kind);

// The real value of a constant of one element.
std::optional<float> scalar(const Graph& graph, ValueId value);

// Whether a model's constant is this number, as float32 or float16 would hold it.
bool is_about(std::optional<float> found, double wanted);

// The operands of a binary op of which one is a constant.
struct WithConstant {
  ValueId variable;
  ValueId constant;
  bool constant_first;
};
std::optional<WithConstant> split_constant(const Graph& graph, const Node& binary);

// Why the op that writes this value may not be merged with an op that reads it. Nothing if it may.
std::optional<std::string> obstacle_between(const Graph& graph, ValueId value);

ValueId add_binary(Patch& patch, ops::Binary::Kind kind, ValueId a, ValueId b);
ValueId add_floats(Patch& patch, const Shape& shape, const std::vector<float>& values, std::string name = {});

}  // namespace npuc::canonical
