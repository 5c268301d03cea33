#pragma once

#include "api/cli/command.h"

// A file each. main.cpp lists them in the order of the help.
namespace npuc::cli {

Command compile_command();
Command check_command();
Command estimate_command();
Command quantize_command();
Command delegate_command();
Command decoder_command();
Command run_command();
Command validate_command();
Command inspect_command();
Command bench_command();
Command targets_command();

}  // namespace npuc::cli
