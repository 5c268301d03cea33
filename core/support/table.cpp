#include "core/support/table.h"

#include <algorithm>

namespace npuc {

std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += (alignment[column] == '>' ? padding + row[column] : row[column] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace npuc
