#pragma once

#include "core/ir/report.h"
#include "frontend/import.h"
#include "npuc/data.h"

namespace npuc {

// Gives each input that the options leave open the shape that the data's first item has for it, if that says enough.
void take_shapes_from_data(const OnnxModel& model, const Data& data, ImportOptions& options, Report& report);

}  // namespace npuc
