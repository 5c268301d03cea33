#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// A command as plain data. Only parser.cpp knows the library that reads the command line, which is slow to compile.
namespace npuc::cli {

struct Option {
  std::string names;        // "-o,--output"; or, with no dash, an argument: "MODEL"
  std::string placeholder;  // "FILE"; empty for a flag
  std::string help;
  std::function<void(const std::string&)> take;  // Gets each value. It may call fail_usage().
  bool is_required = false;
  bool is_repeatable = false;

  Option& required() {
    is_required = true;
    return *this;
  }
};

// The variables that options fill must live as long as `run`: keep them in a shared_ptr that it captures.
struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // Whole command lines.
  std::function<int()> run;           // Gives the exit status. An Error makes that 1, and a UsageError 2.
  std::vector<Option> options;

  void argument(std::string label, std::string& value, std::string help);
  void flag(std::string names, bool& value, std::string help);
  Option& option(std::string names, std::string placeholder, std::string& value, std::string help);

  // May be given many times.
  Option& option(std::string names, std::string placeholder, std::vector<std::string>& values, std::string help);

  // A whole number from `least` up.
  Option& count(std::string names, int& value, int least, std::string help);

  // A number of bytes, with an optional K, M, G or T for powers of 1024.
  Option& bytes(std::string names, int64_t& value, std::string help);
};

// Parses the command line, and runs the command or prints help. Gives the exit status.
int dispatch(const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace npuc::cli
