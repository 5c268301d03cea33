#pragma once

#include <string>

#include "core/ir/shape.h"

namespace npuc {

// Class numbers, in row-major order: from an .npy, a .pb, an .npz with one array or one named "labels", or text with a
// number on each line.
Ints read_labels(const std::string& path);

}  // namespace npuc
