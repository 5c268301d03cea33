#include "tensor_io/text_lines.h"

#include <algorithm>

#include "support/error.h"
#include "support/mapped_file.h"
#include "support/text.h"
#include "tensor_io/byte_source.h"
#include "tensor_io/wrong_files.h"

namespace npuc::tensor_io {
namespace {

void append_utf8(uint32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xFF80U >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

// Windows PowerShell writes UTF-16 when output is redirected.
std::string as_utf8(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  const auto unit = [&](size_t at) -> uint32_t {
    const uint32_t first = static_cast<unsigned char>(bytes[at]);
    const uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code - 0xD800) << 10U | (unit(at) & 0x3FFU));
    }
    append_utf8(code, text);
  }
  return text;
}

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

}  // namespace npuc::tensor_io
