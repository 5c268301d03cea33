#pragma once

#include <string>
#include <string_view>

namespace npuc {

// Converts text that starts with UTF-16's byte order mark, as Windows PowerShell writes it. Other text stays as it is.
std::string as_utf8(std::string_view bytes);

}  // namespace npuc
