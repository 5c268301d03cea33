#include "core/support/buffer.h"

#include <cstdlib>
#include <cstring>

#include "core/support/error.h"

namespace npuc {

Buffer Buffer::copy_of(std::span<const std::byte> bytes) {
  MutableBuffer copy(bytes.size());
  if (!bytes.empty()) std::memcpy(copy.data(), bytes.data(), bytes.size());
  return std::move(copy).freeze();
}

Buffer Buffer::slice(size_t offset, size_t size) const {
  require(offset <= bytes_.size() && size <= bytes_.size() - offset,
          "{} bytes at offset {} lie outside the {} there are", size, offset, bytes_.size());
  return {owner_, bytes_.subspan(offset, size)};
}

bool Buffer::operator==(const Buffer& other) const {
  if (size() != other.size()) return false;
  return size() == 0 || data() == other.data() || std::memcmp(data(), other.data(), size()) == 0;
}

void MutableBuffer::Free::operator()(void* block) const { std::free(block); }

// calloc hands out large blocks as untouched pages, so the zeros cost nothing.
MutableBuffer::MutableBuffer(size_t size) : size_(size) {
  size_t space = size + kAlignment;
  if (space > size) block_.reset(std::calloc(space, 1));
  require(block_ != nullptr, "out of memory: {} bytes were asked for", size);
  void* start = block_.get();
  data_ = static_cast<std::byte*>(std::align(kAlignment, size, start, space));
}

Buffer MutableBuffer::freeze() && { return {std::shared_ptr<const void>(std::move(block_)), {data_, size_}}; }

}  // namespace npuc
