#pragma once

#include "api/python/native/values.h"
#include "npuc/device.h"
#include "npuc/validate.h"

// Keyword arguments as the library's options, whose defaults hold for what is absent or None. A keyword that is
// unknown, or whose value has the wrong type, is a UsageError. The dict must outlive the callbacks in the options.
namespace npuc::python {

SessionOptions session_options(const nb::dict& keywords);
CompileOptions compile_options(const nb::dict& keywords);
QuantizeOptions quantize_options(const nb::dict& keywords);
ValidateOptions validate_options(const nb::dict& keywords);

DeviceOptions device_options(const nb::dict& keywords);
std::vector<StateLink> to_links(nb::handle state);

// From npuc._data.Samples, which must outlive the result. Nothing if that holds None.
std::optional<Data> to_data(nb::handle data);

}  // namespace npuc::python
