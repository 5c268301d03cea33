#pragma once

#include "core/support/buffer.h"

namespace npuc::kernels {

// Zeroed, cache-line-aligned memory that is read or written on every run. If it is large, it is in huge pages where the
// system has them: a run then has far fewer TLB misses, and prefetchers do not stop every 4 KiB.
class LargeBuffer {
 public:
  LargeBuffer() = default;
  explicit LargeBuffer(size_t size);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  MutableBuffer block_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace npuc::kernels
