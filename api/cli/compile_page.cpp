#include "api/cli/compile_page.h"

#include "api/cli/terminal.h"
#include "npuc/error.h"

namespace npuc::cli {

HtmlReport estimate_section(const Compilation& compilation) try {
  return html_report(estimate(compilation));
} catch (const Error& error) {
  return html_failure(HtmlReport::kEstimate, error.what());
}

HtmlReport validation_section(const SourceModel& float_model, const Compilation& compilation, const DataFiles& data,
                              ValidateOptions options) try {
  Progress progress("samples validated");
  options.progress = [&](int64_t done, int64_t total) { progress.update(done, total); };
  return html_report(validate(float_model, compilation.model(), data, options));
} catch (const Error& error) {
  return html_failure(HtmlReport::kValidation, error.what());
}

}  // namespace npuc::cli
