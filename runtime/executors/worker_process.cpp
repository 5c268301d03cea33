#include "runtime/executors/worker_process.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <worker_generated.h>

#include "core/support/interruption.h"
#include "core/support/text.h"

namespace npuc {
namespace {

constexpr int kRequests = 3;  // The worker's file descriptors, which must match worker.py.
constexpr int kLifeline = 4;

std::string& default_python() {
  static std::string path = "python3";
  return path;
}

// Gives our end and the worker's. The worker's is numbered above the descriptors that it is about to be duplicated to.
std::pair<int, int> connected_sockets() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot make a socket for ONNX Runtime's process: {}", std::strerror(errno));
  const int theirs = fcntl(ends[1], F_DUPFD_CLOEXEC, kLifeline + 1);
  close(ends[1]);
  return {ends[0], theirs};
}

}  // namespace

void set_worker_python(std::string path) { default_python() = std::move(path); }

std::string worker_python() {
  const char* given = std::getenv("NPUC_PYTHON");
  const std::string python = given != nullptr && *given != '\0' ? given : default_python();
  return python.find('/') == std::string::npos ? python : std::filesystem::absolute(python).string();
}

WorkerProcess::WorkerProcess(int64_t max_memory, std::function<void()> on_wait)
    : max_memory_(max_memory), on_wait_(std::move(on_wait)) {
  std::error_code error;
  const std::filesystem::path temporary = std::filesystem::temp_directory_path(error);
  if (error) fail("cannot find the folder for temporary files: {}", error.message());
  folder_ = std::filesystem::absolute(temporary / "npuc-XXXXXX");
  if (mkdtemp(folder_.data()) == nullptr)
    fail("cannot write in {}: {}", quote(temporary.string()), std::strerror(errno));
  try {
    spawn();
  } catch (...) {
    stop();
    throw;
  }
}

WorkerProcess::~WorkerProcess() { stop(); }

void WorkerProcess::spawn() {
  const auto [requests, their_requests] = connected_sockets();
  requests_ = requests;
  const auto [lifeline, their_lifeline] = connected_sockets();
  lifeline_ = lifeline;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, their_requests, kRequests);
  posix_spawn_file_actions_adddup2(&actions, their_lifeline, kLifeline);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log.txt", O_WRONLY | O_CREAT | O_APPEND, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

  std::array<std::string, 5> words = {worker_python(), "-c", kWorker, std::to_string(max_memory_), folder_};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(their_requests);
  close(their_lifeline);
  if (error == 0) return;
  pid_ = 0;
  fail("cannot start {}: {}; NPUC_PYTHON names the Python that has npuc[qnn]", quote(words[0]), std::strerror(error));
}

// Shuts the sockets down as well as closing them, since a forked copy of this process may hold them too.
void WorkerProcess::stop() {
  for (const int socket : {lifeline_, requests_}) {
    if (socket < 0) continue;
    shutdown(socket, SHUT_RDWR);
    close(socket);
  }
  while (pid_ != 0 && waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void WorkerProcess::allow(double seconds) {
  allowed_seconds_ = seconds;
  began_ = std::chrono::steady_clock::now();
}

// The worker limits its own processor time, which a busy machine does not change. The wall-clock limit here is for a
// worker that hangs without using the processor.
void WorkerProcess::wait_for(short event) {
  constexpr int kPollMs = 100;
  const double most_seconds = 60 + 20 * allowed_seconds_;
  pollfd watched{requests_, event, 0};
  while (poll(&watched, 1, kPollMs) <= 0) {
    check_interruption();
    if (on_wait_) on_wait_();
    if (std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count() > most_seconds)
      throw WorkerFailure(WorkerFailure::Kind::kTimedOut, fmt::format("gave no answer in {:.0f} s", most_seconds));
  }
}

void WorkerProcess::report_death() const {
  std::array<char, 16> text{};
  const int status = read(lifeline_, text.data(), text.size() - 1) > 0 ? std::atoi(text.data()) : 1;
  if (status == -SIGXCPU)
    throw WorkerFailure(WorkerFailure::Kind::kTimedOut, fmt::format("did not end in {:.0f} s", allowed_seconds_));
  const std::string cause = status < 0 ? strsignal(-status) : fmt::format("exit status {}", status);
  throw WorkerFailure(WorkerFailure::Kind::kCrashed,
                      fmt::format("crashed ({}), or needed over {} of memory", cause, format_bytes(max_memory_)));
}

void WorkerProcess::send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    wait_for(POLLOUT);
    const ssize_t count = ::send(requests_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EINTR && errno != EAGAIN) report_death();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void WorkerProcess::receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    wait_for(POLLIN);
    const ssize_t count = recv(requests_, bytes.data(), bytes.size(), 0);
    if (count == 0 || (count < 0 && errno != EINTR)) report_death();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

std::string WorkerProcess::receive_line() {
  std::string line;
  for (std::byte next{}; receive({&next, 1}), next != std::byte{'\n'};) line += static_cast<char>(next);
  return line;
}

}  // namespace npuc
