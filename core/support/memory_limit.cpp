#include "core/support/memory_limit.h"

#include <algorithm>
#include <fstream>

#include <unistd.h>

#include "core/support/error.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

// The machine's memory, or the cgroup's limit if that is lower. A container that passes its limit is killed silently.
int64_t machine_bytes() {
  static const int64_t kBytes = [] {
    int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (int64_t allowed = 0; std::ifstream(path) >> allowed && allowed > 0) bytes = std::min(bytes, allowed);
    }
    return bytes;
  }();
  return kBytes;
}

}  // namespace

MemoryLimit::MemoryLimit(int64_t max_memory)
    : bytes_(max_memory > 0 ? max_memory : machine_bytes()), is_given_(max_memory > 0) {
  if (max_memory < 0) fail_usage("{} must not be negative", spelled::option("max_memory"));
}

std::string MemoryLimit::shortfall(int64_t needed) const {
  return fmt::format("{} of memory, and {} {}", format_bytes(needed), is_given_ ? "the limit is" : "this machine has",
                     format_bytes(bytes_));
}

}  // namespace npuc
