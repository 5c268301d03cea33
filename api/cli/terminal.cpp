#include "api/cli/terminal.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <unistd.h>

#include "core/support/error.h"

namespace npuc::cli {
namespace {

bool write_text(std::string_view text, std::FILE* stream) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

bool write_lines(std::string_view text, std::FILE* stream) {
  return text.empty() || (write_text(text, stream) && (text.ends_with('\n') || write_text("\n", stream)));
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool messages_go_to_terminal() { return isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb"; }

void print_labelled(std::string_view label, int colour, std::string_view message) {
  const bool coloured = messages_go_to_terminal() && environment("NO_COLOR").empty();
  print_message(coloured ? fmt::format("\x1b[1;{}m{}:\x1b[0m {}", colour, label, message)
                         : fmt::format("{}: {}", label, message));
}

}  // namespace

void print_result(std::string_view text) {
  if (!write_lines(text, stdout)) fail("cannot write the result: {}", std::strerror(errno));
}

void print_message(std::string_view text) { write_lines(text, stderr); }
void print_warning(std::string_view message) { print_labelled("warning", 33, message); }
void print_error(std::string_view message) { print_labelled("error", 31, message); }

Progress::~Progress() {
  if (has_open_line_) write_text("\r\x1b[K", stderr);
}

void Progress::update(int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  if (now < next_ || done == 0 || done == total) return;
  const double seconds_each = std::chrono::duration<double>(now - start_).count() / static_cast<double>(done);
  const std::string line = total == 0 ? fmt::format("{} {}", done, noun_)
                                      : fmt::format("{} of {} {}, about {:.0f} s left", done, total, noun_,
                                                    seconds_each * static_cast<double>(total - done));
  has_open_line_ = messages_go_to_terminal();
  write_text(has_open_line_ ? "\r" + line + "\x1b[K" : line + "\n", stderr);
  next_ = now + std::chrono::milliseconds(has_open_line_ ? 200 : 10000);
}

}  // namespace npuc::cli
