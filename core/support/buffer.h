#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace npuc {

// Immutable bytes with shared ownership: a heap block, a string taken from a parser, or part of a mapped file.
// Copies are cheap, and nothing can change what another holder sees.
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<const void> owner, std::span<const std::byte> bytes)
      : owner_(std::move(owner)), bytes_(bytes) {}

  static Buffer copy_of(std::span<const std::byte> bytes);

  const std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<const std::byte> bytes() const { return bytes_; }

  // Fails if the range is not inside.
  Buffer slice(size_t offset, size_t size) const;

  // Compares contents.
  bool operator==(const Buffer& other) const;

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
};

// Zeroed, cache-line-aligned bytes to fill in and then freeze.
class MutableBuffer {
 public:
  static constexpr size_t kAlignment = 64;

  MutableBuffer() = default;
  explicit MutableBuffer(size_t size);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_), size_ / sizeof(T)};
  }

  Buffer freeze() &&;

 private:
  struct Free {
    void operator()(void* block) const;
  };

  std::unique_ptr<void, Free> block_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace npuc
