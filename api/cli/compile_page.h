#pragma once

#include "api/compiler/html_report.h"

namespace npuc::cli {

// What `compile --html` measures for its page alone. The other files are written by then, so a measurement that
// fails gives a section that says why, and is no error.
HtmlReport estimate_section(const Compilation& compilation);
HtmlReport validation_section(const SourceModel& float_model, const Compilation& compilation, const DataFiles& data,
                              ValidateOptions options);

}  // namespace npuc::cli
