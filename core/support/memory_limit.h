#pragma once

#include <cstdint>
#include <string>

namespace npuc {

// What --max-memory allows. With 0, it is the machine's memory, or less if the process is confined to less.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t max_memory);

  int64_t bytes() const { return bytes_; }

  // "40.0 GiB of memory, and the limit is 4.0 GiB", to follow "needs".
  std::string shortfall(int64_t needed) const;

 private:
  int64_t bytes_;
  bool is_given_;
};

}  // namespace npuc
