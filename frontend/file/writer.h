#pragma once

#include <string>

#include "core/support/output_files.h"
#include "frontend/file/model.h"

namespace npuc::frontend {

inline constexpr size_t kLargestOnnxFile = (size_t{1} << 31) - 1;  // Protobuf's limit.

// If the file would be larger than `limit`, the weights go to "<path>.data".
void write_model(const Model& model, OutputFiles& files, const std::string& path, size_t limit = kLargestOnnxFile);
std::string serialize_model(const Model& model);

}  // namespace npuc::frontend
