#include "npuc/validate.h"

#include <charconv>
#include <cmath>
#include <filesystem>
#include <memory>

#include "api/cli/commands.h"
#include "api/cli/model_options.h"
#include "api/cli/run_options.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/file_kind.h"
#include "core/support/mapped_file.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "npuc/device.h"
#include "serializer/arrays/labels.h"

namespace npuc::cli {
namespace {

struct ValidateRequest {
  std::string float_model;
  std::string quantized;
  DataFiles data;
  std::string labels;
  std::string html;
  ValidateOptions options;
  bool verbose = false;
  bool json = false;
};

QuantizedModel load_quantized(const std::string& path) {
  std::error_code error;  // A pipe can be read only once.
  const bool is_context = path.ends_with(".npuc") ||
                          (std::filesystem::is_regular_file(path, error) && is_context_file(map_file(path).bytes()));
  return is_context || is_device_file(path) ? QuantizedModel(load_compiled(path)) : SourceModel::load(path);
}

Validation with_progress(const ValidateRequest& arguments) {
  ValidateOptions options = arguments.options;
  if (!arguments.labels.empty()) options.labels = read_labels(arguments.labels);
  Progress progress("samples");
  options.progress = [&](int64_t done, int64_t total) { progress.update(done, total); };
  return validate(SourceModel::load(arguments.float_model), load_quantized(arguments.quantized), arguments.data,
                  options);
}

int run_validate(const ValidateRequest& arguments) {
  std::vector<std::string> inputs = arguments.data.paths;
  inputs.insert(inputs.end(), {arguments.float_model, arguments.quantized, arguments.labels});
  OutputFiles::try_out(std::move(inputs), {arguments.html});

  const Validation validation = with_progress(arguments);
  for (const std::string& warning : validation.warnings()) print_warning(warning);
  print_result(arguments.json ? validation.to_json() : validation.to_text(arguments.verbose));
  if (!arguments.html.empty()) validation.save_html(arguments.html);
  for (const std::string& miss : validation.misses()) print_error(miss);
  return validation.passed() ? 0 : 1;
}

// The last match counts. So a threshold for all outputs is put first, and one for a named output always overrides it.
void take_threshold(const std::string& text, std::vector<SqnrThreshold>& thresholds) {
  const size_t equals = text.rfind('=');
  const bool is_named = equals != std::string::npos;
  const char* const end = text.data() + text.size();
  double db = 0;
  const auto [last, error] = std::from_chars(text.data() + (is_named ? equals + 1 : 0), end, db);
  if (error != std::errc() || last != end || !std::isfinite(db) || equals == 0) {
    fail_usage("--min-sqnr takes DB or OUTPUT=DB, such as 30 or logits=30, not {}", quote(text));
  }
  if (!is_named) std::erase_if(thresholds, [](const SqnrThreshold& other) { return other.glob == "*"; });
  thresholds.insert(is_named ? thresholds.end() : thresholds.begin(), {is_named ? text.substr(0, equals) : "*", db});
}

}  // namespace

Command validate_command() {
  const auto arguments = std::make_shared<ValidateRequest>();
  ValidateOptions& options = arguments->options;
  Command command{.name = "validate",
                  .summary = "Say what quantization costs, which layers are to blame, why, and what to try.",
                  .examples = {"npuc validate float.onnx quantized.onnx --data samples.npz --html report.html",
                               "npuc validate float.onnx model.npuc --data hops.npz --state h_out=h --min-sqnr 30",
                               "npuc validate float.onnx float.onnx --data samples.npz"},
                  .run = [arguments] { return run_validate(*arguments); }};
  command.argument("FLOAT", arguments->float_model, "The float ONNX model.");
  command.argument("QUANTIZED", arguments->quantized,
                   "A .npuc file, a device file, a Q/DQ model, or the float model again.");
  add_data_options(command, "--data", arguments->data, "The samples").required();
  command.option("--labels", "FILE", arguments->labels,
                 "The right classes, as .npy or one a line, to measure accuracy.");
  add_state_option(command, options.state);
  command.options.push_back(
      {"--min-sqnr", "[OUTPUT=]DB", "Exit with 1 if a float output, or this one, is below. A glob. Repeatable.",
       [&options](const std::string& text) { take_threshold(text, options.min_sqnr); }, false, true});
  command.option("--ignore", "OUTPUT", options.ignore, "Leave an output out. A glob. Repeatable.");
  command.option("--html", "FILE", arguments->html, "Also write the report as one page, with plots.");
  command.flag("-v,--verbose", arguments->verbose, "List every layer, and every tensor that was not matched.");
  command.flag("--json", arguments->json, "Print the report as JSON.");
  add_model_options(command, options);
  add_precision_option(command, options.precision);
  add_threads_option(command, options.threads);
  return command;
}

}  // namespace npuc::cli
