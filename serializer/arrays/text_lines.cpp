#include "serializer/arrays/text_lines.h"

#include <algorithm>

#include "core/support/decode_text.h"
#include "core/support/error.h"
#include "core/support/mapped_file.h"
#include "core/support/text.h"
#include "serializer/arrays/byte_source.h"
#include "serializer/arrays/stored_array.h"

namespace npuc::arrays {
namespace {

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kBlank) + 1));
}

}  // namespace

std::vector<TextLine> read_text_lines(const std::string& path, std::string_view expected) {
  const Buffer bytes = map_file(path);
  const std::string text = at_place(quote(path), [&] { return decode_text(as_text(bytes)); });
  const bool is_text = text.find('\0') == std::string::npos;
  at_place(quote(path), [&] { refuse_known_file(as_text(bytes), is_text); });
  require(is_text, "{} is not {}", quote(path), expected);
  std::vector<TextLine> lines;
  int64_t number = 0;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
    std::string line = trimmed(std::string_view(text).substr(begin, end - begin));
    begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    ++number;
    if (!line.empty() && line[0] != '#')
      lines.push_back({std::move(line), fmt::format("{}, line {}", quote(path), number)});
  }
  return lines;
}

}  // namespace npuc::arrays
