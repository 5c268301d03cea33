#include "serializer/arrays/text_lines.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/mapped_file.h"
#include "core/support/text.h"
#include "core/support/utf16.h"
#include "serializer/arrays/byte_source.h"
#include "serializer/arrays/wrong_files.h"

namespace npuc::arrays {
namespace {

std::string trimmed(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kBlank) + 1));
}

}  // namespace

std::vector<TextLine> read_text_lines(const std::string& path, std::string_view expected) {
  const Buffer bytes = map_file(path);
  const std::string_view other = explain_as_data(as_text(bytes));
  const std::string text = as_utf8(as_text(bytes));
  const bool is_text = text.find('\0') == std::string::npos;
  // A list may start like anything, but not like these.
  const bool is_stand_in = text.starts_with("version https://") || text.starts_with('<');
  require(other.empty() || (is_text && !is_stand_in), "{}: {}", quote(path), other);
  require(is_text, "{} is not {}", quote(path), expected);
  std::vector<TextLine> lines;
  int64_t number = 0;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n\x1A", begin), text.size());
    std::string line = trimmed(std::string_view(text).substr(begin, end - begin));
    begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    ++number;
    if (!line.empty() && line[0] != '#')
      lines.push_back({std::move(line), fmt::format("{}, line {}", quote(path), number)});
  }
  return lines;
}

}  // namespace npuc::arrays
