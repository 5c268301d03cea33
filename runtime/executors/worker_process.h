#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>

#include "core/support/error.h"

namespace npuc {

// ONNX Runtime or Qualcomm's libraries failed on a model. Trouble with the machine is a plain Error.
class WorkerFailure : public Error {
 public:
  enum class Kind : uint8_t { kRefused, kCrashed, kTimedOut };

  WorkerFailure(Kind kind, const std::string& message) : Error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// The Python that workers run in, unless the environment has NPUC_PYTHON. At first it is "python3".
void set_worker_python(std::string path);
std::string worker_python();

// Runs worker.py in a process and a scratch folder of its own, since Qualcomm's libraries write to the terminal, ignore
// Ctrl-C, crash, and take memory without bound. The process and the folder go when this object is destroyed, or when
// npuc's process ends in any way.
class WorkerProcess {
 public:
  // `on_wait` is called several times a second while the worker is busy. It may throw.
  WorkerProcess(int64_t max_memory, std::function<void()> on_wait);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  const std::string& folder() const { return folder_; }

  // Starts the clock for a request that may take this much of the processor's time.
  void allow(double seconds);

  // These throw a WorkerFailure if the worker dies or the time runs out.
  void send(std::span<const std::byte> bytes);
  void receive(std::span<std::byte> bytes);
  std::string receive_line();

 private:
  void spawn();
  void wait_for(short event);
  [[noreturn]] void report_death() const;
  void stop();

  int64_t max_memory_;
  std::function<void()> on_wait_;
  std::string folder_;
  int pid_ = 0;
  int requests_ = -1;
  int lifeline_ = -1;
  double allowed_seconds_ = 0;
  std::chrono::steady_clock::time_point began_;
};

}  // namespace npuc
