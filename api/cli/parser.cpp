#include <algorithm>
#include <string>
#include <vector>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "api/cli/command.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {
namespace {

void add_command(CLI::App& program, const Command& command) {
  CLI::App* app = program.add_subcommand(command.name, command.summary)->group("Commands");
  app->footer("Examples:\n  " + join(command.examples, "\n  "));
  for (const Option& option : command.options) {
    CLI::Option* added = option.placeholder.empty()
                             ? app->add_flag(option.names, option.help)->disable_flag_override()
                             : app->add_option(option.names, option.help)->option_text(option.placeholder);
    added->required(option.is_required)->each(option.take);
    if (option.is_repeatable) added->take_all();
  }
}

// CLI11 would only list the words that it does not know.
void refuse_unknown_words(const CLI::App& app) {
  std::vector<std::string> known;
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  const bool is_command = app.get_parent() != nullptr;
  const std::string name = is_command ? "npuc " + app.get_name() : "npuc";
  for (const std::string& word : app.remaining()) {
    if (word == "--") continue;
    const bool is_option = word.starts_with('-');
    if (is_command && !is_option) fail_usage("{} is one argument too many; see '{} --help'", quote(word), name);
    const std::string given = word.substr(0, word.find('='));
    const std::string guess = did_you_mean(given, known);
    fail_usage("{} has no {} {}{}", name, is_option ? "option" : "command", quote(given),
               guess.empty() ? fmt::format("; see '{} --help'", name) : guess);
  }
  for (const CLI::App* command : app.get_subcommands()) refuse_unknown_words(*command);
}

}  // namespace

int dispatch(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App program(
      "Turns ONNX and PyTorch models into files for Qualcomm's HTP NPU, quantized and checked in its simulator.",
      "npuc");
  program.allow_extras()->require_subcommand(0, 1)->set_version_flag("--version", "npuc " NPUC_VERSION);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  for (const Command& command : commands) add_command(program, command);
  program.footer(
      "'npuc COMMAND --help' gives its options and examples.\n"
      "Exit status: 0 done; 1 the model or the data was refused, or a threshold was missed; 2 wrong usage.");

  std::vector<const char*> words(argv, argv + argc);
  if (argc > 1 && words[1] == std::string("help")) words[1] = "--help";
  const auto chosen = [&] {
    return std::ranges::find_if(commands, [&](const Command& each) { return program.got_subcommand(each.name); });
  };
  try {
    program.parse(argc, words.data());
  } catch (const CLI::CallForVersion& version) {
    print_result(std::string(version.what()) + "\n");
    return 0;
  } catch (const CLI::CallForHelp&) {
    print_result(program.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    refuse_unknown_words(program);
    fail_usage("{}; {}", printable(error.what()),
               chosen() == commands.end() ? "see 'npuc --help'" : "an example: " + chosen()->examples.at(0));
  }
  refuse_unknown_words(program);
  if (chosen() != commands.end()) return chosen()->run();
  print_message(program.help());
  return 2;
}

}  // namespace npuc::cli
