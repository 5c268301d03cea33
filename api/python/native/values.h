#pragma once

#include <string>
#include <vector>

#include <nanobind/nanobind.h>

#include "npuc/array.h"

// Between Python's values and the library's. All of these need the GIL.
namespace npuc::python {

namespace nb = nanobind;

// Names and paths need not be UTF-8, and survive both ways as they do in os.fsdecode().
nb::str to_python(const std::string& text);
std::string to_string(nb::handle text);

nb::list to_python(const std::vector<std::string>& texts);

// NumPy arrays with their own, writable copies.
nb::dict to_python(const Arrays& arrays);

// From a dict of aligned, row-major NumPy arrays. Borrowed ones are valid only while the dict holds them.
enum class Hold : uint8_t { kBorrow, kCopy };
Arrays to_arrays(nb::handle arrays, Hold hold);

}  // namespace npuc::python
