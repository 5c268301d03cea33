#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/support/buffer.h"

namespace npuc::arrays {

// Bytes that are read once, from first to last.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  virtual int64_t remaining() const = 0;

  // Fails, before it takes the memory, if fewer remain.
  Buffer read(int64_t size);

  // All that remains. A file maps it, and so takes no memory.
  virtual Buffer read_rest() { return read(remaining()); }

 private:
  virtual void read_into(std::span<std::byte> bytes) = 0;
};

std::unique_ptr<ByteSource> open_file(const std::string& path);
std::unique_ptr<ByteSource> open_buffer(Buffer bytes);

struct ZipMember {
  std::string name;
  std::unique_ptr<ByteSource> bytes;
};

// A member is checked against its checksum when its last byte is read.
std::vector<ZipMember> open_zip(const std::string& path);

inline std::string_view as_text(const Buffer& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace npuc::arrays
