#include <memory>

#include <nlohmann/json.hpp>

#include "api/cli/commands.h"
#include "api/cli/model_options.h"
#include "api/cli/python_command.h"
#include "api/cli/quantize_options.h"
#include "core/support/error.h"

namespace npuc::cli {
namespace {

struct DelegateRequest {
  std::string model;
  CompileOptions options;
  QuantizeArguments quantize;
  DeviceArguments device;
  int window = 0;
  bool verbose = false;
  bool json = false;
};

int run_delegate(const DelegateRequest& arguments) {
  if (arguments.quantize.calibration.paths.empty())
    fail_usage("delegate needs --calibration: it finds the regions by running the model on samples");
  arguments.device.require_consistent();
  nlohmann::json options = nlohmann::json::object();
  add_keywords(options, arguments.options);
  add_keywords(options, arguments.quantize.options);
  add_keywords(options, arguments.quantize.calibration);
  if (arguments.window > 0) options["window"] = arguments.window;
  nlohmann::json device = nlohmann::json::object();
  add_keywords(device, arguments.device);
  hand_over("npuc._application.command", {{"model", arguments.model},
                                          {"samples", arguments.quantize.calibration.paths},
                                          {"options", options},
                                          {"folder", arguments.device.path},
                                          {"device", device},
                                          {"verbose", arguments.verbose},
                                          {"json", arguments.json}});
}

}  // namespace

Command delegate_command() {
  const auto arguments = std::make_shared<DelegateRequest>();
  Command command{
      .name = "delegate",
      .summary = "Put what fits of a whole application on the NPU, for any length, and keep the rest beside it.",
      .examples = {"npuc delegate voice.onnx --calibration samples/ --target SM8650 -o voice",
                   "npuc delegate speech.onnx --calibration clips/ --dim samples=32000,320000 --json"},
      .run = [arguments] { return run_delegate(*arguments); }};
  CompileOptions& options = arguments->options;
  command.argument("MODEL", arguments->model, "An ONNX model, whose shapes may be open.");
  const size_t output = command.options.size();
  add_device_options(command, arguments->device);
  command.options[output].names = "-o,--output,--emit-device";
  command.options[output].placeholder = "DIR";
  command.options[output].help = "The folder to write, for the SoC of --target. Without it, only report.";
  command.count("--window", arguments->window, 1, "The least length of a window, along its region's input.");
  add_model_options(command, options);
  command.flag("--strict", options.strict, "Refuse the model if any op of a region would run on the CPU.");
  command.flag("--keep-io-copies", options.keep_io_copies, "Keep the copies that read an input or write an output.");
  command.flag("--tune", options.tune, "Try variants of each region, and keep the one with the least estimate.");
  add_pass_options(command, options.verify, options.disabled_passes, options.dump_ir);
  command.flag("-v,--verbose", arguments->verbose, "Also give each region's own reports.");
  command.flag("--json", arguments->json, "Print the report as JSON.");
  add_quantize_options(command, arguments->quantize);
  return command;
}

}  // namespace npuc::cli
