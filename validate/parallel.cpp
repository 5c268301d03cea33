#include "validate/parallel.h"

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "core/support/error.h"
#include "core/support/spelling.h"

namespace npuc::validation {

void for_each_index(size_t count, int threads, const std::function<void(size_t)>& work) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto serve = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> others;
    try {
      while (others.size() + 1 < std::min<size_t>(threads, count)) others.emplace_back(serve);
    } catch (const std::exception& error) {
      next = count;
      others.clear();
      fail("cannot start {} threads ({}); ask for fewer with {}", threads, error.what(), spelled::option("threads"));
    }
    serve();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace npuc::validation
