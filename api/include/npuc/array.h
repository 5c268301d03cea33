#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "npuc/error.h"

namespace npuc {

enum class ElementType : uint8_t {
  kFloat32,
  kFloat16,
  kFloat64,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kBool,
};

/// NumPy's name: "float32".
std::string_view to_string(ElementType type);

/// Row-major elements on the host. They never change, so copies are cheap and share them.
class Array {
 public:
  /// Copies the bytes. Fails unless there are as many as the type and the shape need.
  Array(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes);

  /// Does not copy: `owner` keeps the bytes alive, and they must not change while an Array has them.
  Array(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
        std::shared_ptr<const void> owner);

  /// Copies the values: `Array({1, 3}, std::vector<float>{1, 2, 3})`.
  template <class T>
  Array(std::vector<int64_t> shape, const std::vector<T>& values)
      : Array(type_of<T>(), std::move(shape), std::as_bytes(std::span(values))) {}

  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// Valid while this array or a copy of it lives. Fails if T is not the element type.
  template <class T>
  std::span<const T> values() const {
    expect(type_of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  template <class T>
  static constexpr ElementType type_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
    constexpr bool kSigned = std::is_signed_v<T>;
    if (std::is_same_v<T, bool>) return ElementType::kBool;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? ElementType::kFloat32 : ElementType::kFloat64;
    if (sizeof(T) == 1) return kSigned ? ElementType::kInt8 : ElementType::kUInt8;
    if (sizeof(T) == 2) return kSigned ? ElementType::kInt16 : ElementType::kUInt16;
    if (sizeof(T) == 4) return kSigned ? ElementType::kInt32 : ElementType::kUInt32;
    return kSigned ? ElementType::kInt64 : ElementType::kUInt64;
  }

  void expect(ElementType type) const;

  ElementType type_;
  std::vector<int64_t> shape_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

/// Keyed by the model's own tensor names.
using Arrays = std::map<std::string, Array, std::less<>>;

}  // namespace npuc
