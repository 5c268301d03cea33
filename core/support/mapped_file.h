#pragma once

#include <string>

#include "core/support/buffer.h"

namespace npuc {

// The whole file, in memory of its own, so that nothing that happens to the file later can change it.
Buffer read_file(const std::string& path);

// The same, mapped, for a short look: it changes if the file is written. A pipe is read into memory.
Buffer map_file(const std::string& path);

// The path itself, or if it is a pipe, that of a copy which can be read many times and lasts as long as the process.
std::string rereadable(const std::string& path);

}  // namespace npuc
