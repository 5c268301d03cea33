#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// Wording that all messages share.
namespace npuc {

// Safe for a terminal: control characters and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view text);

// 'text', printable.
std::string quote(std::string_view text);

// One word of a shell command line, for flags that the user is meant to paste.
std::string shell_quote(std::string_view text);

std::string join(std::span<const std::string> items, std::string_view separator = ", ");
std::string join(std::span<const int64_t> items, std::string_view separator = ", ");

// 'a', 'b', 'c' and 4 more
std::string quote_list(std::span<const std::string> items, size_t most = 8);

// "1 node", "2 nodes"
std::string count_of(int64_t count, std::string_view noun);

// "12 B", "3.4 MiB"
std::string format_bytes(int64_t bytes);

// "; did you mean 'x'?" if one of the choices is close to the word, or else nothing.
std::string did_you_mean(std::string_view word, std::span<const std::string> choices);

// A glob with *, ? and [...], in which slashes are ordinary. A name also matches itself, whatever it holds.
bool matches_glob(const std::string& pattern, const std::string& name);

}  // namespace npuc
