#pragma once

#include <string>

#include "core/support/buffer.h"

namespace npuc {

// The whole file, mapped read-only for as long as the buffer or a slice of it lives. A pipe is read into memory.
Buffer map_file(const std::string& path);

}  // namespace npuc
