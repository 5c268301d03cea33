#include "runtime/kernels/tuned/large_buffer.h"

#include <algorithm>
#include <utility>

#include <sys/mman.h>

namespace npuc::kernels {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

thread_local BufferPool* current_pool = nullptr;

}  // namespace

LargeBuffer::LargeBuffer(size_t size) : size_(size) {
  if (current_pool != nullptr && size < kHugePage) {
    *this = current_pool->take(size);
    return;
  }

  // A last page that would be less than half used is left in small ones. What is skipped to align is never touched.
  const size_t huge = (size + kHugePage / 2) / kHugePage * kHugePage;
  size_t space = huge == 0 ? size : std::max(size, huge) + kHugePage;
  block_ = std::make_shared<const MutableBuffer>(space);
  void* start = block_->data();
  if (huge > 0) {
    std::align(kHugePage, std::max(size, huge), start, space);
#if defined(MADV_HUGEPAGE)
    madvise(start, huge, MADV_HUGEPAGE);
#endif
  }
  data_ = static_cast<std::byte*>(start);
}

BufferPool::BufferPool() : outer_(std::exchange(current_pool, this)) {}
BufferPool::~BufferPool() { current_pool = outer_; }

LargeBuffer BufferPool::take(size_t size) {
  constexpr size_t kLine = MutableBuffer::kAlignment;
  const size_t lines = (size + kLine - 1) / kLine * kLine;
  if (rest_.size_ < lines) rest_ = LargeBuffer(8 * kHugePage);
  LargeBuffer taken = rest_;
  taken.size_ = size;
  rest_.data_ += lines;
  rest_.size_ -= lines;
  return taken;
}

}  // namespace npuc::kernels
