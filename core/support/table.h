#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npuc {

using Row = std::vector<std::string>;

// Columns for a terminal. `alignment` has a '<' or a '>' for each.
std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent);

}  // namespace npuc
