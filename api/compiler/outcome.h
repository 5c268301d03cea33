#pragma once

#include <vector>

#include "core/ir/report.h"
#include "npuc/compile.h"

// What the results of compiling and of quantizing share.
namespace npuc {

std::vector<Decision> to_decisions(const Report& report);

}  // namespace npuc
