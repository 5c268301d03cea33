#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

// Results go to stdout, and all else to stderr. Colour is used only on a terminal, and never under NO_COLOR.
namespace npuc::cli {

// Both end the text with a newline if it has none.
void print_result(std::string_view text);  // Fails if it cannot be written.
void print_message(std::string_view text);

void print_warning(std::string_view message);
void print_error(std::string_view message);

// Says nothing for the first two seconds. Then it keeps a line up to date on a terminal, or writes one now and then.
class Progress {
 public:
  explicit Progress(std::string noun) : noun_(std::move(noun)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(int64_t done, int64_t total);  // A total of 0 is one that is not known.

 private:
  using Clock = std::chrono::steady_clock;

  std::string noun_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::seconds(2);
  bool has_open_line_ = false;
};

}  // namespace npuc::cli
