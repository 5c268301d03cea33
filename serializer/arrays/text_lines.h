#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npuc::arrays {

inline constexpr std::string_view kBlank = " \t\f\v";

struct TextLine {
  std::string text;   // Trimmed, and never empty.
  std::string where;  // For messages: "'list.txt', line 3".
};

// Leaves out blank lines and those that start with #. A file that is not text is refused as not being `expected`.
std::vector<TextLine> read_text_lines(const std::string& path, std::string_view expected);

}  // namespace npuc::arrays
