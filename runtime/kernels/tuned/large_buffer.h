#pragma once

#include <memory>

#include "core/support/buffer.h"

namespace npuc::kernels {

// Zeroed, cache-line-aligned memory that is read or written on every run. If it is large, it is in huge pages where the
// system has them: a run then has far fewer TLB misses, and prefetchers do not stop every 4 KiB.
class LargeBuffer {
 public:
  LargeBuffer() = default;
  explicit LargeBuffer(size_t size);  // From the thread's BufferPool, if it has one.

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  friend class BufferPool;

  std::shared_ptr<const MutableBuffer> block_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// While it lives, this thread's buffers that are too small for huge pages of their own share some, one after another.
// Those pages are freed only with the last of their buffers, so it is for buffers that will go together.
class BufferPool {
 public:
  BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  LargeBuffer take(size_t size);

 private:
  BufferPool* outer_;
  LargeBuffer rest_;
};

}  // namespace npuc::kernels
