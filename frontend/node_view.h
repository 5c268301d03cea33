#pragma once

#include <initializer_list>
#include <list>
#include <optional>
#include <string_view>

#include "frontend/builder.h"
#include "frontend/file/model.h"

namespace npuc::frontend {

// What the name of an ONNX tensor stands for.
struct Binding {
  ValueId value{};                             // May be encoded, or float16.
  ElementType type = ElementType::kUndefined;  // In the model. Ops compute on a float16 or an int4 in a wider type.
  std::optional<ValueId> plain;                // The value as ops read it; set by the first read.
  std::optional<Values> sequence;              // Instead of the value.
};

// The error for a shape that would be known only at run time. A cut before the node gets around it.
class DataDependent : public Error {
 public:
  explicit DataDependent(const std::string& message, std::optional<ValueId> unknown = {})
      : Error(message), value(unknown) {}

  std::optional<ValueId> value;  // What would have to be a constant, if that would be enough.
};

// One ONNX node, for its importer. A missing or mistyped operand or attribute fails with a message.
class NodeView {
 public:
  // `inputs` has null for an operand that is left out.
  NodeView(const OnnxNode& node, int64_t opset, std::vector<Binding*> inputs, Builder& builder)
      : node_(node), opset_(opset), inputs_(std::move(inputs)), builder_(builder), is_read_(node.attributes.size()) {}

  const std::string& op_type() const { return node_.op_type; }
  int64_t opset() const { return opset_; }  // Of the node's domain.

  // Operands

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const;
  ValueId input(size_t index = 0);  // Never encoded, and never float16.
  std::optional<ValueId> optional_input(size_t index);
  Values inputs();
  // From now on the operand is this value, for this node alone.
  void replace_input(size_t index, ValueId value);
  const Values& sequence(size_t index = 0) const;
  const Shape& shape(size_t index = 0) const;
  int64_t rank(size_t index = 0) const { return std::ssize(shape(index)); }
  ElementType type(size_t index = 0) const { return binding(index).type; }

  // An operand whose value is needed now. Throws DataDependent, naming it as `what`, if it is not known.
  Tensor constant(size_t index, std::string_view what);
  Ints constant_ints(size_t index, std::string_view what);
  int64_t constant_int(size_t index, std::string_view what);

  // A list that was an attribute in older opsets, and is an operand in newer ones.
  std::optional<Ints> attribute_or_input(std::string_view name, size_t index);

  // Attributes

  template <class T>
  std::optional<T> find(std::string_view name) {
    const OnnxAttribute::Value* value = find_value(name);
    if (value == nullptr) return std::nullopt;
    require(std::holds_alternative<T>(*value), "the attribute {} has the wrong type", name);
    return std::get<T>(*value);
  }

  template <class T>
  T get(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) fail("the attribute {} is missing", name);
    return std::move(*value);
  }

  int64_t integer(std::string_view name, int64_t otherwise) { return find<int64_t>(name).value_or(otherwise); }
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise ? 1 : 0) != 0; }
  float real(std::string_view name, float otherwise) { return find<float>(name).value_or(otherwise); }
  Ints ints(std::string_view name, Ints otherwise) { return find<Ints>(name).value_or(std::move(otherwise)); }
  std::string text(std::string_view name, const char* otherwise) { return find<std::string>(name).value_or(otherwise); }
  ElementType element_type(std::string_view name, ElementType otherwise);

  // A text that is the name of one of the enum's values.
  template <class Enum>
  Enum choice(std::string_view name, Enum otherwise) {
    return static_cast<Enum>(choice(name, enum_names(otherwise), static_cast<size_t>(otherwise)));
  }
  size_t choice(std::string_view name, std::span<const std::string_view> choices, size_t otherwise);

  // The attribute "axis", made non-negative for the first operand.
  int64_t axis(int64_t otherwise);

  // An attribute that the importer neither reads nor ignores might change the result, so it is refused. So is an
  // operand past the last that it asked for.
  void ignore(std::initializer_list<std::string_view> names);
  void refuse_unread() const;

  // Results

  const std::string& output_name(size_t index) const { return node_.outputs.at(index); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !node_.outputs[index].empty(); }

 private:
  Binding& binding(size_t index) const;
  Binding& tensor_binding(size_t index) const;
  const OnnxAttribute::Value* find_value(std::string_view name);

  const OnnxNode& node_;
  int64_t opset_;
  std::vector<Binding*> inputs_;
  std::list<Binding> replacements_;
  Builder& builder_;
  std::vector<bool> is_read_;
  mutable size_t inputs_asked_for_ = 0;
};

// Counts a negative axis from the end. Fails if it is out of range.
int64_t normalized_axis(int64_t axis, int64_t rank);
Ints normalized_axes(Ints axes, int64_t rank);  // Also fails if one repeats.

}  // namespace npuc::frontend
