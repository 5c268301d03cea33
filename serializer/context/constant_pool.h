#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/support/buffer.h"

namespace npuc::serializer {

// Lays out the constant segment. Equal bytes are stored once, whatever their types.
class ConstantPool {
 public:
  // The offset of these bytes in the segment.
  uint64_t add(const Buffer& bytes);

  std::span<const Buffer> pieces() const { return pieces_; }

 private:
  std::vector<Buffer> pieces_;
  std::vector<uint64_t> offsets_;
  std::unordered_multimap<uint64_t, size_t> pieces_by_hash_;
  uint64_t end_ = 0;
};

}  // namespace npuc::serializer
