#pragma once

#include <cstdint>
#include <string>

#include "core/support/atomic_file.h"

namespace npuc::arrays {

// Writes an uncompressed Zip64 archive front to back, with no dates in it. libzip would need to seek and to name its
// own temporary file, so it could neither write to a pipe nor leave nothing behind when killed.
class ZipWriter {
 public:
  explicit ZipWriter(AtomicFile& file) : file_(file) {}

  // The caller then writes the member's bytes to the file.
  void begin_member(const std::string& name, uint64_t size, uint32_t crc32);
  void finish();

 private:
  AtomicFile& file_;
  uint64_t offset_ = 0;
  uint64_t members_ = 0;
  std::string directory_;
};

}  // namespace npuc::arrays
