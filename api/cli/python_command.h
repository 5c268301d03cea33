#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "api/cli/device_options.h"
#include "npuc/compile.h"
#include "npuc/quantize.h"

// A command whose work is written in Python. Its flags are declared and parsed here, as any other command's are, and
// go to Python as keywords. api/python/npuc/_command.py is the other end.
namespace npuc::cli {

// Each adds the options that differ from their defaults to an object, under the names that the Python functions have.
void add_keywords(nlohmann::json& keywords, const ModelOptions& options);
void add_keywords(nlohmann::json& keywords, const CompileOptions& options);
void add_keywords(nlohmann::json& keywords, const QuantizeOptions& options);
void add_keywords(nlohmann::json& keywords, const DataFiles& files);         // How to read them, without the paths.
void add_keywords(nlohmann::json& keywords, const DeviceArguments& device);  // Those of save_for_device.

// Replaces this process with a Python that calls main(request) of the module. What that returns is the exit status.
[[noreturn]] void hand_over(const std::string& module, const nlohmann::json& request);

}  // namespace npuc::cli
