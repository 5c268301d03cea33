#pragma once

#include "core/ir/program.h"
#include "core/ir/report.h"

namespace npuc {

// Warns of what is legal, and will disappoint on the device.
void advise(const LoweredGraph& lowered, Report& report);

}  // namespace npuc
