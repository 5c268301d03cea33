#include "api/cli/command.h"

#include <cctype>
#include <charconv>
#include <cmath>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {

void Command::argument(std::string label, std::string& value, std::string help) {
  option(std::move(label), "FILE", value, std::move(help)).required();
}

void Command::flag(std::string names, bool& value, std::string help) {
  options.push_back({std::move(names), "", std::move(help), [&value](const std::string& /*unused*/) { value = true; }});
}

Option& Command::option(std::string names, std::string placeholder, std::string& value, std::string help) {
  const auto take = [&value, names](const std::string& text) {
    if (text.empty()) fail_usage("{} was given an empty value", names);
    value = text;
  };
  return options.emplace_back(Option{std::move(names), std::move(placeholder), std::move(help), take});
}

Option& Command::option(std::string names, std::string placeholder, std::vector<std::string>& values,
                        std::string help) {
  const auto take = [&values](const std::string& text) { values.push_back(text); };
  return options.emplace_back(Option{std::move(names), std::move(placeholder), std::move(help), take, false, true});
}

Option& Command::count(std::string names, int& value, int least, std::string help) {
  const auto take = [&value, names, least](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least) {
      fail_usage("{} takes a whole number from {} up, not {}", names, least, quote(text));
    }
  };
  return options.emplace_back(Option{std::move(names), "N", std::move(help), take});
}

Option& Command::bytes(std::string names, int64_t& value, std::string help) {
  const auto take = [&value, names](const std::string& text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    std::string_view unit(end, text.data() + text.size());
    const size_t power =
        unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(static_cast<char>(std::toupper(unit[0])));
    if (power != std::string_view::npos) {
      number = std::ldexp(number, 10 * static_cast<int>(power + 1));
      unit.remove_prefix(1);
    }
    const bool in_range = number >= 1 && number < 0x1p63;
    if (error != std::errc() || !in_range || (!unit.empty() && unit != "B" && unit != "iB")) {
      fail_usage("{} takes a size such as 512M or 4G, not {}", names, quote(text));
    }
    value = static_cast<int64_t>(number);
  };
  return options.emplace_back(Option{std::move(names), "SIZE", std::move(help), take});
}

}  // namespace npuc::cli
