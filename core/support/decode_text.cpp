#include "core/support/decode_text.h"

#include <cstdint>

#include <iconv.h>

#include "core/support/error.h"

namespace npuc {

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  require(reinterpret_cast<intptr_t>(converter) != -1, "it is UTF-16, which this system cannot read; save it as UTF-8");
  std::string input(bytes);
  std::string text(2 * input.size(), '\0');
  char* from = input.data();
  char* to = text.data();
  size_t left = input.size();
  size_t room = text.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  require(left == 0, "it starts as UTF-16 does, and is not that; save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

}  // namespace npuc
