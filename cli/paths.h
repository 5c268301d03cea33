#pragma once

#include <string>
#include <vector>

namespace npuc::cli {

// Refuses an output that is one of the inputs or another output, under whatever name. Empty paths are skipped.
void refuse_overwriting(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

}  // namespace npuc::cli
