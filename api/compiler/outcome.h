#pragma once

#include <string>
#include <vector>

#include "ir/report.h"
#include "npuc/compile.h"

// What the results of compiling and of quantizing share.
namespace npuc {

std::vector<Decision> to_decisions(const Report& report);

// Refuses an output that is an input or another output. Empty paths are skipped.
void check_output_paths(const std::vector<std::string>& outputs, std::vector<std::string> inputs);

}  // namespace npuc
