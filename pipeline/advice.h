#pragma once

#include "ir/context.h"
#include "ir/report.h"

namespace npuc {

// Warns of what is legal, and will disappoint on the device.
void advise(const LoweredGraph& lowered, Report& report);

}  // namespace npuc
