#include "api/cli/model_options.h"

#include <charconv>
#include <optional>
#include <sstream>

#include "api/cli/run_options.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {
namespace {

[[noreturn]] void refuse(const std::string& text, const Option& option) {
  fail_usage("{} takes {}, not {}", option.names, option.placeholder, quote(text));
}

std::optional<std::vector<int64_t>> parse_sizes(std::string text) {
  std::erase(text, ' ');
  std::vector<int64_t> sizes;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    const auto [next, error] = std::from_chars(at, end, sizes.emplace_back());
    if (error != std::errc() || sizes.back() < 0) return std::nullopt;
    if (next != end && ((*next != ',' && *next != 'x') || next + 1 == end)) return std::nullopt;
    at = next == end ? end : next + 1;
  }
  return sizes;
}

std::optional<std::vector<double>> parse_numbers(std::string text) {
  std::erase(text, ' ');
  std::vector<double> numbers;
  std::istringstream words(text);
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "true" || word == "false") word = word == "true" ? "1" : "0";
    const char* const end = word.data() + word.size();
    const auto [next, error] = std::from_chars(word.data(), end, numbers.emplace_back());
    if (error != std::errc() || next != end) return std::nullopt;
  }
  return numbers;
}

template <class List>
void add_list_option(Command& command, Option option, std::map<std::string, List>& lists,
                     std::optional<List> (*parse)(std::string)) {
  option.is_repeatable = true;
  option.take = [option, &lists, parse](const std::string& text) {
    auto [name, value] = split_assignment(text, option);
    std::optional<List> list = parse(std::move(value));
    if (!list) refuse(text, option);
    if (!lists.emplace(name, std::move(*list)).second) fail_usage("{} names {} twice", option.names, quote(name));
  };
  command.options.push_back(std::move(option));
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const std::string& text, const Option& option) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) refuse(text, option);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void add_model_options(Command& command, ModelOptions& options) {
  command.option("--target", "NAME", options.target,
                 "An arch such as v73 (the default), or a SoC such as SM8650; see `npuc targets`.");
  add_list_option(command, {"--input-shape", "NAME=1,3,224,224", "The shape of an input. Repeatable."},
                  options.input_shapes, parse_sizes);
  add_list_option(
      command, {"--dim", "NAME=N[,N...]", "The value of a named dimension. Several give several graphs. Repeatable."},
      options.dims, parse_sizes);
  add_list_option(command,
                  {"--input-value", "NAME=V[,V...]", "Make an input a constant, such as sr=16000. Repeatable."},
                  options.input_values, parse_numbers);
  command.option("--from", "TENSOR", options.cut_from, "Start at this tensor, which becomes an input. Repeatable.");
  command.option("--to", "TENSOR", options.cut_to, "End at this tensor, which becomes an output. Repeatable.");
  add_memory_option(command, options.max_memory);
}

void add_pass_options(Command& command, bool& verify, std::vector<std::string>& disabled, std::string& dump_folder) {
  command.flag("--verify", verify, "Run the graph on seeded input after each pass, and name one that changes it.");
  command.option("--disable-pass", "NAME", disabled, "Leave out a rewrite. Repeatable.");
  command.option("--dump-ir", "DIR", dump_folder, "Write the graph as text after each pass that changes it.");
}

}  // namespace npuc::cli
