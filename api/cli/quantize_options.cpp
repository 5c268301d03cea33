#include "api/cli/quantize_options.h"

#include <charconv>

#include "api/cli/model_options.h"
#include "api/cli/run_options.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {

namespace {

template <class Number>
void add_any_number(Command& command, Option option, Number& value) {
  option.take = [&value, names = option.names](const std::string& text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size())
      fail_usage("{} takes a number, not {}", names, quote(text));
    value = number;
  };
  command.options.push_back(std::move(option));
}

}  // namespace

void add_number(Command& command, Option option, std::optional<double>& value) {
  add_any_number(command, std::move(option), value);
}

void add_layer_option(Command& command, std::vector<LayerScheme>& layers) {
  Option option{.names = "--layer",
                .placeholder = "GLOB=SCHEME",
                .help = "Another scheme, fp16 or cpu, for the nodes whose names match. Repeatable.",
                .is_repeatable = true};
  option.take = [option, &layers](const std::string& text) {
    auto [glob, scheme] = split_assignment(text, option);
    layers.push_back({std::move(glob), std::move(scheme)});
  };
  command.options.push_back(std::move(option));
}

void add_quantize_options(Command& command, QuantizeArguments& arguments) {
  QuantizeOptions& options = arguments.options;
  add_data_options(command, "--calibration", arguments.calibration, "Quantize, with these samples");
  const size_t first = command.options.size();
  command.option(
      "--scheme", "NAME", options.scheme,
      "auto (the default: the cheapest mix that reaches 30 dB), 8a8w, 16a8w, 16a16w, 8a4w, 16a4w or 16a4w-block.");
  add_layer_option(command, options.layers);
  add_number(command, {"--target-sqnr", "DB", "Widen as little as reaches this figure on every output."},
             options.target_sqnr);
  command.options.push_back({"--no-find-state", "", "Do not take an input that is always zero for state.",
                             [&options](const std::string& /*unused*/) { options.find_state = false; }});
  command.option("--encodings", "FILE", options.encodings,
                 "Use these AIMET encodings, and calibrate only what they leave out.");
  command.option("--ranges", "METHOD", options.ranges, "mse (the default), minmax or percentile.");
  add_any_number(command, {"--percentile", "P", "For --ranges percentile; the default is 99.99."}, options.percentile);
  command.option("--rounding", "METHOD", options.rounding, "For weights: gptq (the default) or nearest.");
  command.options.push_back({"--no-bias-correction", "", "Leave the biases as they are.",
                             [&options](const std::string& /*unused*/) { options.bias_correction = false; }});
  command.count("--block-size", options.block_size, 1, "Input channels in a block of 16a4w-block; the default is 32.");
  for (size_t i = first; i < command.options.size(); ++i) {
    command.options[i].take = [take = command.options[i].take, &arguments](const std::string& text) {
      arguments.is_given = true;
      take(text);
    };
  }
  add_state_option(command, options.state);
  command.count("--threads", options.threads, 0, "Threads to calibrate with. The default, 0, takes one for each CPU.");
}

Quantization run_quantizer(const SourceModel& source, const ModelOptions& model, const QuantizeArguments& arguments) {
  QuantizeOptions options = arguments.options;
  static_cast<ModelOptions&>(options) = model;
  std::optional<Progress> progress;
  int passes = 0;
  options.progress = [&](int64_t done, int64_t total) {
    if (done == 1) progress.emplace(fmt::format("samples in pass {}", ++passes));
    if (progress) progress->update(done, total);
  };
  options.trial_progress = [&](int64_t done, int64_t total) {
    if (done == 1) progress.emplace("trials");
    progress->update(done, total);
  };
  const bool has_data = !arguments.calibration.paths.empty();
  return quantize(source, has_data ? std::optional<Data>(arguments.calibration) : std::nullopt, options);
}

}  // namespace npuc::cli
