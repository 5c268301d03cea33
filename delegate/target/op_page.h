#pragma once

#include <string>

namespace npuc {

// The text of docs/ops.md.
std::string op_page();

}  // namespace npuc
