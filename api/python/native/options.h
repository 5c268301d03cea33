#pragma once

#include "api/python/native/values.h"
#include "npuc/validate.h"

// Keyword arguments as the library's options, whose defaults hold for what is absent or None. A keyword that is
// unknown, or whose value has the wrong type, is a UsageError. The dict must outlive the callbacks in the options.
namespace npuc::python {

SessionOptions session_options(const nb::dict& keywords);
CompileOptions compile_options(const nb::dict& keywords);
QuantizeOptions quantize_options(const nb::dict& keywords);
ValidateOptions validate_options(const nb::dict& keywords);

// From a list of paths, or from a function of an item's index, which must outlive the result.
Data to_data(nb::handle data, bool native_raw);

}  // namespace npuc::python
