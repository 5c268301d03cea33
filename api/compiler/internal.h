#pragma once

#include <vector>

#include "frontend/import.h"
#include "npuc/source_model.h"

// Between the public types and the compiler's.
namespace npuc {

// Lives as long as the source or a copy of it.
const OnnxModel& onnx_of(const SourceModel& source);

// One for each combination of the dimensions' values.
std::vector<ImportOptions> import_variants(const ModelOptions& options);

}  // namespace npuc
