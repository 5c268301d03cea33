#pragma once

#include <string_view>

namespace npuc::arrays {

// What a file that cannot be read as data is, and what to do about it. Empty if its bytes do not say.
std::string_view explain_as_data(std::string_view bytes);

}  // namespace npuc::arrays
