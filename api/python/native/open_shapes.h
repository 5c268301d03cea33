#pragma once

#include "api/python/native/values.h"

namespace npuc::python {

// What the Python package needs for models whose shapes are open: their data files, and the simulator.
void bind_open_shapes(nb::module_& module);

}  // namespace npuc::python
