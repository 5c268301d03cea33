#pragma once

#include <string>
#include <vector>

#include "api/cli/command.h"
#include "npuc/data.h"
#include "npuc/session_options.h"

// The options of the commands that run a model.
namespace npuc::cli {

void add_session_options(Command& command, SessionOptions& options);

// Three parts of those.
void add_precision_option(Command& command, Precision& precision);
void add_threads_option(Command& command, int& threads);
void add_memory_option(Command& command, int64_t& max_memory);

// The option that names the data, which it gives back, and --native-raw.
Option& add_data_options(Command& command, std::string names, DataFiles& files, const std::string& purpose);

void add_state_option(Command& command, std::vector<StateLink>& links);

}  // namespace npuc::cli
