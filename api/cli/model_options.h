#pragma once

#include "api/cli/command.h"
#include "npuc/source_model.h"

namespace npuc::cli {

// The target, the shapes and the cuts: every command that reads an ONNX model takes these.
void add_model_options(Command& command, ModelOptions& options);

// For a command that runs passes.
void add_pass_options(Command& command, bool& verify, std::vector<std::string>& disabled, std::string& dump_folder);

// For "NAME=VALUE". A name may hold '=' itself, so the last one counts.
std::pair<std::string, std::string> split_assignment(const std::string& text, const Option& option);

}  // namespace npuc::cli
