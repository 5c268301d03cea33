#pragma once

#include <string>

#include "frontend/file/model.h"

namespace npuc::frontend {

// The path finds external data and names the file in messages. It is empty for a model from memory.
Model read_model(Buffer bytes, const std::string& path);

}  // namespace npuc::frontend
