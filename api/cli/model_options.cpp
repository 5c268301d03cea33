#include "api/cli/model_options.h"

#include <charconv>
#include <optional>

#include "api/cli/run_options.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::cli {
namespace {

using NamedLists = std::map<std::string, std::vector<int64_t>>;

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

void add_list_option(Command& command, Option option, NamedLists& lists) {
  option.is_repeatable = true;
  option.take = [option, &lists](const std::string& text) {
    auto [name, value] = split_assignment(text, option);
    std::optional<std::vector<int64_t>> sizes = parse_sizes(std::move(value));
    if (!sizes) refuse(text, option);
    if (!lists.emplace(name, std::move(*sizes)).second) fail_usage("{} names {} twice", option.names, quote(name));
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
                  options.input_shapes);
  add_list_option(
      command, {"--dim", "NAME=N[,N...]", "The value of a named dimension. Several give several graphs. Repeatable."},
      options.dims);
  command.option("--from", "TENSOR", options.cut_from, "Start at this tensor, which becomes an input. Repeatable.");
  command.option("--to", "TENSOR", options.cut_to, "End at this tensor, which becomes an output. Repeatable.");
  add_memory_option(command, options.max_memory);
}

}  // namespace npuc::cli
