#include <algorithm>
#include <utility>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "api/cli/command.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {
namespace {

constexpr size_t kHelpColumn = 28;
constexpr size_t kHelpWidth = 100;

// "  term      text", with the text wrapped in a column of its own.
std::string help_row(const std::string& term, std::string_view text, size_t column) {
  std::string rows;
  std::string row = "  " + term;
  if (row.size() + 2 > column) rows = std::exchange(row, "") + '\n';
  while (!text.empty()) {
    const size_t room = kHelpWidth - column;
    const size_t length = text.size() <= room ? text.size() : std::min(text.rfind(' ', room), text.size());
    rows += fmt::format("{:{}}{}\n", std::exchange(row, ""), column, text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return rows;
}

bool is_argument(const Option& option) { return !option.names.starts_with('-'); }

std::string help_of(const Command& command) {
  std::string usage = "npuc " + command.name;
  std::string rows;
  for (const Option& option : command.options) {
    const size_t comma = option.names.find(',');
    const std::string value = is_argument(option) || option.placeholder.empty() ? "" : " " + option.placeholder;
    if (option.is_required) usage += " " + option.names.substr(0, comma) + value;
    std::string names = option.names;
    if (comma != std::string::npos) names.insert(comma + 1, " ");
    rows += help_row(names + value, option.help, kHelpColumn);
  }
  return fmt::format("{}\n\nUsage: {} [options]\n\n{}\n{}:\n  {}\n", command.summary, usage, rows,
                     command.examples.size() == 1 ? "Example" : "Examples", join(command.examples, "\n  "));
}

std::string overview_of(const std::vector<Command>& commands) {
  std::string rows;
  for (const Command& command : commands) rows += help_row(command.name, command.summary, 12);
  return fmt::format(
      "Lowers ONNX models for Qualcomm's HTP, runs them on the host, and shows what quantization costs.\n\n"
      "Usage: npuc COMMAND [options]\n\n{}\n"
      "'npuc COMMAND --help' gives its options and examples, and 'npuc --version' the version.\n"
      "Exit status: 0 done; 1 the model or the data was refused, or a threshold was missed; 2 wrong usage.\n",
      rows);
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  const std::string guess = did_you_mean(name, names);
  fail_usage("there is no command {}{}", quote(name), guess.empty() ? "; the commands are " + join(names) : guess);
}

void refuse_extra(const Command& command, const std::string& word) {
  if (!word.starts_with('-'))
    fail_usage("{} is one argument too many; see 'npuc {} --help'", quote(word), command.name);
  std::vector<std::string> names;
  for (const Option& option : command.options) names.push_back(option.names.substr(option.names.find(',') + 1));
  const std::string name = word.substr(0, word.find('='));
  const std::string guess = did_you_mean(name, names);
  fail_usage("{} has no option {}{}", command.name, quote(name),
             guess.empty() ? fmt::format("; see 'npuc {} --help'", command.name) : guess);
}

// False if the user asked for help instead.
bool parse_options(const Command& command, int argc, const char* const* argv) {
  CLI::App app;
  app.allow_extras();
  std::vector<CLI::Option*> parsed;
  for (const Option& option : command.options) {
    parsed.push_back(option.placeholder.empty() ? app.add_flag(option.names)->disable_flag_override()
                                                : app.add_option(option.names));
    if (!is_argument(option)) parsed.back()->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return false;
  } catch (const CLI::ParseError& error) {
    fail_usage("{}; see 'npuc {} --help'", printable(error.what()), command.name);
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") refuse_extra(command, extra);
  }
  for (size_t i = 0; i < parsed.size(); ++i) {
    const Option& option = command.options[i];
    const std::vector<std::string>& values = parsed[i]->results();
    if (option.is_required && values.empty()) {
      fail_usage("{} needs {}, as in: {}", command.name, option.names.substr(0, option.names.find(',')),
                 command.examples.at(0));
    }
    if (values.size() > 1 && !option.is_repeatable && !option.placeholder.empty()) {
      fail_usage("{} may be given only once", option.names);
    }
    for (const std::string& value : values) option.take(value);
  }
  return true;
}

}  // namespace

int dispatch(const std::vector<Command>& commands, int argc, const char* const* argv) {
  if (argc < 2) {
    print_message(overview_of(commands));
    return 2;
  }
  const std::string first = argv[1];
  if (first == "--version") {
    print_result("npuc " NPUC_VERSION "\n");
    return 0;
  }
  if (first == "--help" || first == "-h" || first == "help") {
    print_result(argc > 2 ? help_of(find_command(commands, argv[2])) : overview_of(commands));
    return 0;
  }
  const Command& command = find_command(commands, first);
  if (parse_options(command, argc - 1, argv + 1)) return command.run();
  print_result(help_of(command));
  return 0;
}

}  // namespace npuc::cli
