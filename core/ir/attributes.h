#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/ir/data_type.h"
#include "core/ir/shape.h"

namespace npuc {

// An op's field as the printer, the JSON and the serializer see it. An enum is stored as its name.
struct Attribute {
  using Value = std::variant<bool, int64_t, float, std::string, Ints, std::vector<float>>;

  std::string name;
  Value value;

  bool operator==(const Attribute&) const = default;
};

std::string to_string(const Attribute::Value& value);

// The visitor that an op's fields() calls with each of its fields. The names are part of the context binary's format.
class Fields {
 public:
  // Appends each field to the list.
  static Fields collecting(std::vector<Attribute>& into) { return {&into, {}}; }

  // Sets the fields that the list has, and leaves the others at their defaults.
  static Fields assigning(std::span<const Attribute> from) { return {nullptr, from}; }

  void operator()(std::string_view name, bool& field);
  void operator()(std::string_view name, int64_t& field);
  void operator()(std::string_view name, float& field);
  void operator()(std::string_view name, Ints& field);
  void operator()(std::string_view name, std::vector<float>& field);

  template <class Enum>
    requires std::is_enum_v<Enum>
  void operator()(std::string_view name, Enum& field) {
    field = static_cast<Enum>(visit_enum(name, static_cast<size_t>(field), enum_names(field)));
  }

 private:
  Fields(std::vector<Attribute>* into, std::span<const Attribute> from) : into_(into), from_(from) {}

  template <class T>
  void visit(std::string_view name, T& field);
  size_t visit_enum(std::string_view name, size_t index, std::span<const std::string_view> names);

  std::vector<Attribute>* into_;
  std::span<const Attribute> from_;
};

}  // namespace npuc
