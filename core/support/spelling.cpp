#include "core/support/spelling.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::spelled {
namespace {

std::atomic<bool>& uses_flags() {
  static std::atomic<bool> flags = false;
  return flags;
}

// An option whose flag is not its keyword with dashes.
struct Renamed {
  std::string_view keyword;
  std::string_view flag;
};

constexpr auto kRenamed = std::to_array<Renamed>({
    {"cut_from", "from"},
    {"cut_to", "to"},
    {"dims", "dim"},
    {"disabled_passes", "disable-pass"},
    {"input_shapes", "input-shape"},
    {"input_values", "input-value"},
    {"layers", "layer"},
    {"onnx", "emit-onnx"},
    {"rest", "emit-rest"},
});

std::string dashed(std::string_view keyword) {
  const auto* found = std::ranges::find(kRenamed, keyword, &Renamed::keyword);
  std::string name(found != kRenamed.end() ? found->flag : keyword);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string literal(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return '"' + printable(escaped) + '"';
}

// Joins with "=" if the value starts with a dash, which would otherwise be read as a flag.
std::string flag_with(std::string_view keyword, std::string_view value) {
  return option(keyword) + (value.starts_with('-') ? "=" : " ") + shell_quote(value);
}

std::string by_name(std::string_view keyword, const Entries& entries, std::string (*show)(std::string_view),
                    bool wraps) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : entries) {
    parts.push_back(uses_flags() ? flag_with(keyword, fmt::format("{}={}", name, value))
                                 : fmt::format("{}: {}", literal(name), show(value)));
  }
  if (uses_flags()) return join(parts, wraps ? " \\\n  " : " ");
  return fmt::format("{}={{{}}}", keyword, join(parts, wraps ? ",\n    " : ", "));
}

std::string number_or_tuple(std::string_view numbers) {
  return numbers.find(',') == std::string_view::npos ? std::string(numbers) : fmt::format("({})", numbers);
}

}  // namespace

void use_flags() { uses_flags() = true; }

std::string option(std::string_view keyword) {
  if (uses_flags()) return "--" + dashed(keyword);
  // In the API, the calibration data is a positional argument and has no keyword.
  return keyword == "calibration" ? "calibration data" : std::string(keyword);
}

std::string on(std::string_view keyword) { return option(keyword) + (uses_flags() ? "" : "=True"); }

std::string off(std::string_view keyword) {
  return uses_flags() ? "--no-" + dashed(keyword) : option(keyword) + "=False";
}

std::string word(std::string_view keyword, std::string_view value) {
  return uses_flags() ? flag_with(keyword, value) : fmt::format("{}={}", keyword, literal(value));
}

std::string names(std::string_view keyword, std::span<const std::string> values) {
  std::vector<std::string> parts;
  for (const std::string& value : values) parts.push_back(uses_flags() ? flag_with(keyword, value) : literal(value));
  return uses_flags() ? together(parts) : fmt::format("{}=[{}]", keyword, together(parts));
}

std::string words_by_name(std::string_view keyword, const Entries& entries, bool wraps) {
  return by_name(keyword, entries, literal, wraps);
}

std::string numbers_by_name(std::string_view keyword, const Entries& entries) {
  return by_name(keyword, entries, number_or_tuple, false);
}

std::string together(std::span<const std::string> options) { return join(options, uses_flags() ? " " : ", "); }

std::string command(std::string_view name) { return fmt::format("`npuc{}{}`", uses_flags() ? ' ' : '.', name); }

}  // namespace npuc::spelled
