#pragma once

#include "api/cli/command.h"
#include "npuc/quantize.h"

// The quantizer's options, which `compile` and `check` take too.
namespace npuc::cli {

struct QuantizeArguments {
  DataFiles calibration;
  QuantizeOptions options;  // Those that every model has are left to the command.
  bool is_given = false;    // Any that only the quantizer can use.

  bool asks_to_quantize() const { return is_given || !calibration.paths.empty(); }
};

void add_number(Command& command, Option option, std::optional<double>& value);
void add_layer_option(Command& command, std::vector<LayerScheme>& layers);
void add_quantize_options(Command& command, QuantizeArguments& arguments);

Quantization run_quantizer(const SourceModel& source, const ModelOptions& model, const QuantizeArguments& arguments);

}  // namespace npuc::cli
