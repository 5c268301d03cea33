#pragma once

#include <functional>

namespace npuc {

// Lets a caller stop long work on its own thread, as Python does for Ctrl-C. While this lives, check_interruption() on
// that thread calls the check, which throws to stop. It is called often, so it must be cheap.
class InterruptionScope {
 public:
  explicit InterruptionScope(std::function<void()> check);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

// Call it between steps, wherever an exception is safe.
void check_interruption();

}  // namespace npuc
