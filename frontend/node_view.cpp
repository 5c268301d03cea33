#include "frontend/node_view.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc::frontend {

bool NodeView::has_input(size_t index) const {
  inputs_asked_for_ = std::max(inputs_asked_for_, index + 1);
  return index < inputs_.size() && inputs_[index] != nullptr;
}

Binding& NodeView::binding(size_t index) const {
  require(has_input(index), "input {} is missing", index);
  return *inputs_[index];
}

Binding& NodeView::tensor_binding(size_t index) const {
  require(!binding(index).sequence, "input {} is a sequence and must be a tensor", index);
  return binding(index);
}

ValueId NodeView::input(size_t index) {
  Binding& bound = tensor_binding(index);
  if (!bound.plain) bound.plain = builder_.cast(builder_.as_integers(bound.value), computed_as(bound.type));
  return *bound.plain;
}

std::optional<ValueId> NodeView::optional_input(size_t index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Values NodeView::inputs() {
  Values values = {input(0)};
  for (size_t index = 1; index < input_count(); ++index) values.push_back(input(index));
  return values;
}

void NodeView::replace_input(size_t index, ValueId value) {
  inputs_.at(index) = &replacements_.emplace_back(Binding{value, element_type_of(builder_.dtype(value))});
}

const Values& NodeView::sequence(size_t index) const {
  const std::optional<Values>& items = binding(index).sequence;
  if (!items) fail("input {} is a tensor and must be a sequence", index);
  return *items;
}

const Shape& NodeView::shape(size_t index) const { return builder_.shape(tensor_binding(index).value); }

Tensor NodeView::constant(size_t index, std::string_view what) {
  std::optional<Tensor> value = builder_.value_of(input(index));
  if (!value) {
    throw DataDependent(
        fmt::format("takes its {} from {}, which is known only at run time", what, quote(node_.inputs[index])),
        input(index));
  }
  return std::move(*value);
}

Ints NodeView::constant_ints(size_t index, std::string_view what) { return constant(index, what).to_integers(); }

int64_t NodeView::constant_int(size_t index, std::string_view what) {
  const Ints values = constant_ints(index, what);
  require(values.size() == 1, "its {} has {} elements and needs one", what, values.size());
  return values[0];
}

std::optional<Ints> NodeView::attribute_or_input(std::string_view name, size_t index) {
  return has_input(index) ? constant_ints(index, name) : find<Ints>(name);
}

const OnnxAttribute::Value* NodeView::find_value(std::string_view name) {
  for (size_t index = 0; index < node_.attributes.size(); ++index) {
    if (node_.attributes[index].name != name) continue;
    is_read_[index] = true;
    return &node_.attributes[index].value;
  }
  return nullptr;
}

ElementType NodeView::element_type(std::string_view name, ElementType otherwise) {
  const int64_t number = std::clamp<int64_t>(integer(name, 0), -1, INT32_MAX);
  return number == 0 ? otherwise : static_cast<ElementType>(number);
}

size_t NodeView::choice(std::string_view name, std::span<const std::string_view> choices, size_t otherwise) {
  const std::optional<std::string> chosen = find<std::string>(name);
  if (!chosen) return otherwise;
  const auto found = std::find(choices.begin(), choices.end(), *chosen);
  if (found == choices.end()) {
    fail("its {} is {} and must be one of {}", name, quote(*chosen), join(Names(choices.begin(), choices.end())));
  }
  return found - choices.begin();
}

int64_t NodeView::axis(int64_t otherwise) { return normalized_axis(integer("axis", otherwise), rank()); }

void NodeView::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find_value(name);
}

void NodeView::refuse_unread() const {
  require(inputs_.size() <= inputs_asked_for_, "it has {} and takes at most {}", count_of(std::ssize(inputs_), "input"),
          inputs_asked_for_);
  for (size_t index = 0; index < node_.attributes.size(); ++index) {
    const std::string& name = node_.attributes[index].name;
    // Tools keep their own notes under a leading underscore, and consumed_inputs was a hint about memory.
    if (is_read_[index] || name.starts_with('_') || name == "consumed_inputs") continue;
    fail("the attribute {} is not supported", quote(name));
  }
}

int64_t normalized_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is outside a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normalized_axes(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = normalized_axis(axis, rank);
    require(!seen[axis], "axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

}  // namespace npuc::frontend
