#include "core/support/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <locale>
#include <numeric>
#include <vector>

#include <fmt/format.h>
#include <fnmatch.h>

namespace npuc {
namespace {

// The length of the printable UTF-8 character at the start, or 0.
size_t printable_length(std::string_view text) {
  using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  static const Utf8& kUtf8 = std::use_facet<Utf8>(std::locale::classic());
  std::mbstate_t state{};
  const auto* const begin = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* end = begin;
  char32_t code = 0;
  char32_t* written = nullptr;
  kUtf8.in(state, begin, begin + text.size(), end, &code, &code + 1, written);
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  return is_control || (code >= 0xd800 && code <= 0xdfff) ? 0 : end - begin;
}

size_t edit_distance_ignoring_case(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j - 1]));
      const size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j - 1] + 1});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view text) { return "'" + printable(text) + "'"; }

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);

  const bool needs_escapes = printable(text) != text;
  std::string inner;
  for (const char c : text) {
    if (needs_escapes && (c == '\'' || c == '\\')) inner += '\\';
    inner += !needs_escapes && c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return (needs_escapes ? "$" : "") + quote(inner);
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

std::string join(std::span<const int64_t> items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

std::string quote_list(std::span<const std::string> items, size_t most) {
  std::vector<std::string> shown;
  for (const std::string& item : items.first(std::min(most, items.size()))) shown.push_back(quote(item));
  return join(shown) + (items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string did_you_mean(std::string_view word, std::span<const std::string> choices) {
  const std::string* nearest = nullptr;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance_ignoring_case(word, choice);
    if (distance < least) {
      least = distance;
      nearest = &choice;
    }
  }
  return nearest != nullptr ? fmt::format("; did you mean {}?", quote(*nearest)) : "";
}

bool matches_glob(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace npuc
