#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// How a message names an option. Library code gives the keyword. The text is that keyword for a caller in Python or
// C++, and the flag for a user of the command. Either way it can be pasted.
namespace npuc::spelled {

// The command calls this once, before any work.
void use_flags();

// cut_to, or --to
std::string option(std::string_view keyword);

// strict=True, or --strict
std::string on(std::string_view keyword);

// find_state=False, or --no-find-state
std::string off(std::string_view keyword);

// scheme="auto", or --scheme auto
std::string word(std::string_view keyword, std::string_view value);

// cut_to=["a", "b"], or --to a --to b
std::string names(std::string_view keyword, std::span<const std::string> values);

using Entries = std::vector<std::pair<std::string, std::string>>;

// layers={"a": "fp16"}, or --layer a=fp16. With `wraps`, each entry after the first starts an indented line.
std::string words_by_name(std::string_view keyword, const Entries& entries, bool wraps = false);

// dims={"a": 1, "b": (2,3)}, or --dim a=1 --dim b=2,3. Each value is numbers with commas between them.
std::string numbers_by_name(std::string_view keyword, const Entries& entries);

// Several of the above, as one call or one command line takes them.
std::string together(std::span<const std::string> options);

// `npuc.quantize`, or `npuc quantize`
std::string command(std::string_view name);

}  // namespace npuc::spelled
