#include "core/ir/attributes.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/support/text.h"

namespace npuc {

std::string to_string(const Attribute::Value& value) {
  const auto format = []<class T>(const T& held) {
    if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, std::vector<float>>) {
      return fmt::format("[{}]", fmt::join(held, ","));
    } else {
      return fmt::format("{}", held);
    }
  };
  return std::visit(format, value);
}

template <class T>
void Fields::visit(std::string_view name, T& field) {
  if (into_ != nullptr) into_->push_back({std::string(name), field});
  for (const Attribute& attribute : from_) {
    if (attribute.name != name) continue;
    require(std::holds_alternative<T>(attribute.value), "the parameter '{}' has the wrong type", name);
    field = std::get<T>(attribute.value);
  }
}

void Fields::operator()(std::string_view name, bool& field) { visit(name, field); }
void Fields::operator()(std::string_view name, int64_t& field) { visit(name, field); }
void Fields::operator()(std::string_view name, float& field) { visit(name, field); }
void Fields::operator()(std::string_view name, Ints& field) { visit(name, field); }
void Fields::operator()(std::string_view name, std::vector<float>& field) { visit(name, field); }

size_t Fields::visit_enum(std::string_view name, size_t index, std::span<const std::string_view> names) {
  std::string word(names[index]);
  visit(name, word);
  const auto found = std::find(names.begin(), names.end(), word);
  if (found == names.end()) fail("the parameter '{}' has the unknown value {}", name, quote(word));
  return found - names.begin();
}

}  // namespace npuc
