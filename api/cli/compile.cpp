#include "npuc/compile.h"

#include <memory>

#include "api/cli/commands.h"
#include "api/cli/compile_page.h"
#include "api/cli/device_options.h"
#include "api/cli/json_reports.h"
#include "api/cli/model_options.h"
#include "api/cli/quantize_options.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/output_files.h"
#include "npuc/estimate.h"

namespace npuc::cli {
namespace {

struct CompileRequest {
  std::string model;
  CompileOptions options;
  OutputPaths paths;
  std::string html;
  QuantizeArguments quantize;
  DeviceArguments device;
  bool must_write = false;
  bool estimates = false;
  bool verbose = false;
  bool json = false;
};

struct Outcome {
  Compilation compilation;  // With the device check's mends.
  std::string report;
  HtmlReport page;  // What only the estimate or the device check knows.
};

Outcome estimated(const Compilation& compilation, const CompileRequest& arguments) {
  const Estimate found = estimate(compilation);
  return {compilation,
          arguments.json ? with_member(compilation.to_json(), "estimate", found.to_json())
                         : compilation.to_text(arguments.verbose) + "\n" + found.to_text(),
          html_report(found)};
}

// The samples of --data, which are read as those of --calibration are.
DataFiles check_data(const CompileRequest& arguments) {
  DataFiles data = arguments.quantize.calibration;
  data.paths = arguments.device.data.paths;
  return data;
}

Outcome write_files(const Compilation& compilation, const CompileRequest& arguments) {
  if (arguments.estimates) return estimated(compilation, arguments);
  if (arguments.device.path.empty()) {
    compilation.save(arguments.paths);
    return {compilation, arguments.json ? compilation.to_json() : compilation.to_text(arguments.verbose)};
  }
  DeviceArguments device = arguments.device;
  device.data = check_data(arguments);
  const DeviceModel written = write_for_device(compilation, device, {.also = arguments.paths});
  return {written.compilation,
          arguments.json ? written.to_json() : written.compilation.to_text(arguments.verbose) + written.to_text(),
          arguments.html.empty() ? HtmlReport() : html_report(written)};
}

void write_page(HtmlReport page, const Outcome& outcome, const CompileRequest& arguments) {
  page.add(html_report(outcome.compilation));
  page.add(outcome.page);
  if (!arguments.device.path.empty()) page.add(estimate_section(outcome.compilation));
  const OutputPaths& paths = arguments.paths;
  page.files_read.insert(page.files_read.end(), {paths.context, paths.onnx, paths.rest});
  page.save(arguments.html);
}

HtmlReport quantizer_page(const SourceModel& source, const Quantization& quantization, const Outcome& outcome,
                          const CompileRequest& arguments) {
  HtmlReport page = html_report(quantization);
  const DataFiles data = arguments.device.data.paths.empty() ? arguments.quantize.calibration : check_data(arguments);
  if (data.paths.empty()) return page;
  ValidateOptions options;
  static_cast<ModelOptions&>(options) = arguments.options;
  options.threads = arguments.quantize.options.threads;
  page.add(validation_section(source, outcome.compilation, data, options));
  return page;
}

int quantize_and_compile(const SourceModel& source, const CompileRequest& arguments) {
  QuantizeArguments quantize = arguments.quantize;
  quantize.options.verify = arguments.options.verify;
  quantize.options.disabled_passes = arguments.options.disabled_passes;
  if (!arguments.options.dump_ir.empty()) quantize.options.dump_ir = arguments.options.dump_ir + "/quantize";
  const Quantization quantization = run_quantizer(source, arguments.options, quantize);
  if (!quantization.meets_target()) fail("{}", quantization.to_text());

  // The quantized model has its shapes and cuts already.
  CompileOptions options = arguments.options;
  static_cast<ModelOptions&>(options) = {.target = options.target, .max_memory = options.max_memory};
  const Outcome outcome = write_files(compile(quantization.model(), options), arguments);
  const std::string& report = outcome.report;
  (arguments.json ? print_message : print_result)(quantization.to_text(arguments.verbose));
  print_result(arguments.json ? with_member(report, "quantization", quantization.to_json()) : report);
  if (!arguments.html.empty()) write_page(quantizer_page(source, quantization, outcome, arguments), outcome, arguments);
  return 0;
}

int run_compile(const CompileRequest& arguments) {
  const OutputPaths& paths = arguments.paths;
  const DeviceArguments& device = arguments.device;
  if (arguments.must_write && paths.context.empty() && device.path.empty())
    fail_usage("--output is required, unless there is --emit-device");
  device.require_consistent();
  if (!device.path.empty()) require_device_tools(arguments.options.target);
  if (arguments.estimates || arguments.options.tune) require_estimator();
  OutputFiles::try_out({arguments.model}, {paths.context, paths.onnx, paths.rest, device.path, arguments.html});
  const SourceModel source = SourceModel::load(arguments.model);
  if (arguments.quantize.asks_to_quantize()) return quantize_and_compile(source, arguments);
  CompileOptions options = arguments.options;
  options.state = arguments.quantize.options.state;
  const Outcome outcome = write_files(compile(source, options), arguments);
  print_result(outcome.report);
  if (!arguments.html.empty()) write_page({}, outcome, arguments);
  return 0;
}

// What `compile`, `check` and `estimate` share.
void add_analysis(Command& command, const std::shared_ptr<CompileRequest>& arguments) {
  CompileOptions& options = arguments->options;
  command.argument("MODEL", arguments->model, "An ONNX model or a PyTorch .pt2, float or quantized.");
  add_model_options(command, options);
  command.flag("--strict", options.strict, "Refuse the model if any op would run on the CPU.");
  command.flag("--quantize-io", options.quantize_io, "Inputs and outputs are the quantized integers, not floats.");
  command.option("--channels-last", "NAME", options.channels_last, "This input or output is NHWC. A glob. Repeatable.");
  command.flag("--int32-io", options.int32_io, "int64 inputs and outputs are int32.");
  command.flag("--keep-io-copies", options.keep_io_copies, "Keep the copies that read an input or write an output.");
  command.flag("--tune", options.tune,
               "Try variants of the graph that ships, and keep the one with the least estimate.");
  add_pass_options(command, options.verify, options.disabled_passes, options.dump_ir);
  command.flag("-v,--verbose", arguments->verbose, "List every rewrite, and those declined with their reasons.");
  command.flag("--json", arguments->json, "Print every decision as JSON.");
  command.option(
      "--html", "FILE", arguments->html,
      "Also write a page with the partitions, each layer's precision and error, the check and the estimate.");
  add_quantize_options(command, arguments->quantize);
  command.run = [arguments] { return run_compile(*arguments); };
}

}  // namespace

Command compile_command() {
  const auto arguments = std::make_shared<CompileRequest>();
  Command command{
      .name = "compile",
      .summary =
          "Compile a model to a device file or a .npuc file, and say what was rewritten, repaired and left on the CPU.",
      .examples = {"npuc compile model.onnx -o model.npuc",
                   "npuc compile model.onnx -o model.npuc --target SM8650 --dim batch=1 --emit-onnx legal.onnx",
                   "npuc compile float.onnx -o model.npuc --calibration samples.npz --scheme 16a8w",
                   "npuc compile float.onnx --calibration samples.npz --target SM8650 --emit-device device.onnx"}};
  arguments->must_write = true;
  command.option("-o,--output", "FILE", arguments->paths.context, "The .npuc file to write, which runs on this host.");
  command.option("--emit-onnx", "FILE", arguments->paths.onnx,
                 "Also write the legal model as ONNX, for Qualcomm's tools.");
  command.option("--emit-rest", "FILE", arguments->paths.rest, "Also write what --from and --to cut off, as ONNX.");
  add_device_options(command, arguments->device);
  add_analysis(command, arguments);
  return command;
}

Command check_command() {
  Command command{.name = "check",
                  .summary = "Say what compiling would do, and write no model.",
                  .examples = {"npuc check model.onnx", "npuc check model.onnx --target v68 --strict --json"}};
  add_analysis(command, std::make_shared<CompileRequest>());
  return command;
}

Command estimate_command() {
  const auto arguments = std::make_shared<CompileRequest>();
  Command command{.name = "estimate",
                  .summary = "Give Qualcomm's estimate of the NPU's cycles, before npuc and after.",
                  .examples = {"npuc estimate model.onnx", "npuc estimate model.onnx --target SM8650 --tune --json"}};
  arguments->estimates = true;
  add_analysis(command, arguments);
  return command;
}

}  // namespace npuc::cli
