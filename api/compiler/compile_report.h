#pragma once

#include <string>
#include <vector>

#include "core/ir/program.h"
#include "npuc/compile.h"

namespace npuc {

std::string compile_report_text(const Program& program, const std::vector<Decision>& decisions, bool verbose);
std::string compile_report_json(const Program& program, const std::vector<Decision>& decisions);

// The rewrites as a tally, and then the repairs, fallbacks and warnings.
std::string decisions_text(const std::vector<Decision>& decisions, bool verbose);

// "  'conv1': fused Relu into Conv"
std::string decision_line(const Decision& decision);

}  // namespace npuc
