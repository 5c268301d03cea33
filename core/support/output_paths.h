#pragma once

#include <string>
#include <vector>

namespace npuc {

// Refuses an output that is one of the inputs or another output, under whatever name. Empty paths are skipped.
void refuse_overwriting(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

// Adds paths to a list that is kept for later, when the working directory may be another.
void remember_paths(const std::vector<std::string>& paths, std::vector<std::string>& kept);

}  // namespace npuc
