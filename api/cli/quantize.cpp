#include <memory>

#include "api/cli/commands.h"
#include "api/cli/model_options.h"
#include "api/cli/quantize_options.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/output_files.h"

namespace npuc::cli {
namespace {

struct QuantizeRequest {
  std::string model;
  ModelOptions options;
  QuantizeArguments quantize;
  QuantizedPaths paths;
  bool verbose = false;
  bool json = false;
};

int run_quantize(const QuantizeRequest& arguments) {
  const QuantizedPaths& paths = arguments.paths;
  if (paths.onnx.empty() && paths.encodings.empty()) fail_usage("quantize needs -o FILE, or --emit-encodings FILE");
  for (const auto& [name, values] : arguments.options.dims) {
    if (values.size() > 1)
      fail_usage("an ONNX file holds one shape, so each --dim takes one value; `compile --calibration` takes several");
  }
  OutputFiles::try_out({arguments.model}, {paths.onnx, paths.encodings});
  const Quantization quantization =
      run_quantizer(SourceModel::load(arguments.model), arguments.options, arguments.quantize);
  if (quantization.meets_target()) quantization.save(paths);
  if (arguments.json) print_result(quantization.to_json());
  if (!quantization.meets_target()) fail("{}", quantization.to_text());
  if (!arguments.json) print_result(quantization.to_text(arguments.verbose));
  return 0;
}

}  // namespace

Command quantize_command() {
  const auto arguments = std::make_shared<QuantizeRequest>();
  Command command{.name = "quantize",
                  .summary = "Turn a float model into Q/DQ ONNX that is legal on the target.",
                  .examples = {"npuc quantize float.onnx --calibration samples.npz -o quantized.onnx",
                               "npuc quantize float.onnx --calibration samples.npz --scheme 16a8w -o quantized.onnx",
                               "npuc quantize float.onnx --calibration samples.npz --target-sqnr 40 -o quantized.onnx",
                               "npuc quantize float.onnx --encodings aimet.encodings -o quantized.onnx"},
                  .run = [arguments] { return run_quantize(*arguments); }};
  command.argument("MODEL", arguments->model, "A float ONNX model.");
  command.option("-o,--output", "FILE", arguments->paths.onnx, "The Q/DQ model to write.");
  add_quantize_options(command, arguments->quantize);
  command.option("--emit-encodings", "FILE", arguments->paths.encodings,
                 "Write the encodings as AIMET's JSON, and to FILE.onnx the float model that they fit.");
  command.option("--encodings-version", "VERSION", arguments->paths.encodings_version,
                 "For --emit-encodings: 2.0.0 (the default), 1.0.0 or 0.6.1.");
  add_model_options(command, arguments->options);
  QuantizeOptions& options = arguments->quantize.options;
  add_pass_options(command, options.verify, options.disabled_passes, options.dump_ir);
  command.flag("-v,--verbose", arguments->verbose, "List every rewrite, and those declined with their reasons.");
  command.flag("--json", arguments->json, "Print every decision as JSON.");
  return command;
}

}  // namespace npuc::cli
