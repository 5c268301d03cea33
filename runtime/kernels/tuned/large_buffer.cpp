#include "runtime/kernels/tuned/large_buffer.h"

#include <algorithm>

#include <sys/mman.h>

namespace npuc::kernels {

LargeBuffer::LargeBuffer(size_t size) : size_(size) {
  constexpr size_t kHugePage = size_t{2} << 20;

  // A last page that would be less than half used is left in small ones. What is skipped to align is never touched.
  const size_t huge = (size + kHugePage / 2) / kHugePage * kHugePage;
  size_t space = huge == 0 ? size : std::max(size, huge) + kHugePage;
  block_ = MutableBuffer(space);
  void* start = block_.data();
  if (huge > 0) {
    std::align(kHugePage, std::max(size, huge), start, space);
#if defined(MADV_HUGEPAGE)
    madvise(start, huge, MADV_HUGEPAGE);
#endif
  }
  data_ = static_cast<std::byte*>(start);
}

}  // namespace npuc::kernels
