#include <memory>

#include <nlohmann/json.hpp>

#include "api/cli/commands.h"
#include "api/cli/python_command.h"
#include "api/cli/quantize_options.h"

namespace npuc::cli {
namespace {

// Zero, or nothing, leaves the default to Python.
struct DecoderRequest {
  std::string model;
  std::vector<std::string> samples;
  std::vector<std::string> held_out;
  std::vector<std::string> prompts;
  QuantizeOptions quantize;
  std::string scheme;
  int context = 0;
  int prefill = 0;
  int calibration_tokens = 0;
  std::optional<double> mean_bits;
  int64_t max_part_bytes = 0;
  DeviceArguments device;
  bool strict = false;
  bool skips_estimate = false;
  bool verbose = false;
  bool json = false;
};

int run_decoder(const DecoderRequest& arguments) {
  arguments.device.require_consistent();
  nlohmann::json options = {{"strict", arguments.strict}, {"estimate", !arguments.skips_estimate}};
  add_keywords(options, arguments.quantize);
  if (!arguments.scheme.empty()) options["scheme"] = arguments.scheme;
  if (arguments.context > 0) options["context"] = arguments.context;
  if (arguments.prefill > 0) options["prefill"] = arguments.prefill;
  if (arguments.calibration_tokens > 0) options["calibration_tokens"] = arguments.calibration_tokens;
  if (arguments.mean_bits) options["mean_bits"] = *arguments.mean_bits;
  if (arguments.max_part_bytes > 0) options["max_part_bytes"] = arguments.max_part_bytes;
  nlohmann::json device = nlohmann::json::object();
  add_keywords(device, arguments.device);
  hand_over("npuc._decoder.command", {{"model", arguments.model},
                                      {"samples", arguments.samples},
                                      {"held_out", arguments.held_out},
                                      {"prompts", arguments.prompts},
                                      {"options", options},
                                      {"folder", arguments.device.path},
                                      {"device", device},
                                      {"verbose", arguments.verbose},
                                      {"json", arguments.json}});
}

void add_output_options(Command& command, DeviceArguments& device) {
  const size_t first = command.options.size();
  add_device_options(command, device);
  Option& output = command.options[first];
  output.names = "-o,--output,--emit-device";
  output.placeholder = "DIR";
  output.help = "The folder to write, for the SoC of --target. Without it, only report.";
  // The check runs on the calibration text.
  std::erase_if(command.options, [](const Option& option) { return option.names == "--data"; });
}

}  // namespace

Command decoder_command() {
  const auto arguments = std::make_shared<DecoderRequest>();
  Command command{
      .name = "decoder",
      .summary = "Turn a Hugging Face language model or Whisper into device files with a KV cache.",
      .examples = {"npuc decoder HuggingFaceTB/SmolLM2-135M-Instruct --calibration texts/ --target SM8650 -o lm",
                   "npuc decoder openai/whisper-tiny --calibration clips/ --prompt speech.wav"},
      .run = [arguments] { return run_decoder(*arguments); }};
  QuantizeOptions& quantize = arguments->quantize;
  command.argument("MODEL", arguments->model, "A name on the Hugging Face hub, or a folder.");
  command
      .option("--calibration", "PATH", arguments->samples,
              "A text, a 16 kHz .wav, an .npy of token ids or audio, or a folder of those. Repeatable.")
      .required();
  command.option("--held-out", "PATH", arguments->held_out,
                 "Samples for the report's figures. The default is the end of --calibration. Repeatable.");
  command.option("--target", "NAME", quantize.target,
                 "An arch such as v73 (the default), or a SoC such as SM8650; see `npuc targets`.");
  add_output_options(command, arguments->device);
  command.option("--scheme", "NAME", arguments->scheme, "16a8w (the default), 16a4w-block, 16a4w or 16a16w.");
  command.count("--context", arguments->context, 2, "The context length: the tokens that the KV cache holds (512).");
  command.count("--prefill", arguments->prefill, 2, "The tokens of a prompt in one run (32; for Whisper, 4).");
  command.count("--calibration-tokens", arguments->calibration_tokens, 2,
                "The tokens to calibrate on (2,048; with 4-bit weights, 8,192).");
  command.count("--block-size", quantize.block_size, 8, "Input channels in a block of 16a4w-block (32).");
  add_number(command, {"--mean-bits", "BITS", "With 4-bit weights, give 8 bits to layers up to this mean (4.9)."},
             arguments->mean_bits);
  add_layer_option(command, quantize.layers);
  command.options.back().help = "Another scheme for the layers whose names match. Repeatable.";
  command.bytes("--max-part-bytes", arguments->max_part_bytes, "Split the model into parts of at most this (512M).");
  command.flag("--strict", arguments->strict, "Refuse the model if any op of a part would run on the CPU.");
  command.flag("--no-estimate", arguments->skips_estimate, "Do not ask Qualcomm's compiler for the cycles.");
  command.option("--prompt", "TEXT", arguments->prompts,
                 "Print what the host generates from this; for Whisper, from a .wav. Repeatable.");
  command.count("--threads", quantize.threads, 0, "Threads to work with. The default, 0, takes one for each core.");
  command.flag("-v,--verbose", arguments->verbose, "Also list the layers with more bits, and each part's rewrites.");
  command.flag("--json", arguments->json, "Print the report as JSON.");
  return command;
}

}  // namespace npuc::cli
