#pragma once

#include <string>
#include <string_view>

namespace npuc {

// A text file's bytes as UTF-8 with no byte order mark. Windows PowerShell writes UTF-16.
std::string decode_text(std::string_view bytes);

}  // namespace npuc
