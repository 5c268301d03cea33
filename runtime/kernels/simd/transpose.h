#pragma once

#include <utility>

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels::simd {

template <class Isa>
class Transposes {
  using B = Blocks<Isa>;
  static constexpr int kSquareBytes = 16;

 public:
  [[gnu::flatten]] static void transpose(int64_t element_bytes, Source from, Target to, Extent extent) {
    if (element_bytes == 1) return any_shape<uint8_t>(from, to, extent);
    if (element_bytes == 2) return any_shape<uint16_t>(from, to, extent);
    any_shape<uint32_t>(from, to, extent);
  }

  // For short rows, a call of memcpy would take longer than the copy.
  [[gnu::flatten]] static void copy(Source from, Target to, Extent extent) {
    constexpr int64_t kLongRow = 1024;
    if (extent.length < kLongRow) return copy_rows<Isa::kVectorBytes>(from, to, extent);
    for (int64_t row = 0; row < extent.rows; ++row)
      std::memcpy(to.data + row * to.stride, from.data + row * from.stride, extent.length);
  }

 private:
  // In the largest pieces that fit a row. The last may overlap the one before.
  template <int Size>
  static void copy_rows(Source from, Target to, Extent extent) {
    if constexpr (Size > 1) {
      if (extent.length < Size) return copy_rows<Size / 2>(from, to, extent);
    }
    const int64_t last = extent.length - Size;
    const auto piece = [&](int64_t at) {
      B::write(to.data + at, B::template read<Vector<uint8_t, Size>>(from.data + at));
    };
    for (int64_t row = 0; row < extent.rows; ++row, from.data += from.stride, to.data += to.stride) {
      if (last > 0) piece(0);
      for (int64_t at = Size; Size == Isa::kVectorBytes && at < last; at += Size) piece(at);
      piece(last);
    }
  }

  // Takes elements of a and b in turn, from `First` on.
  template <int First, class V, int... I>
  static V zip(V a, V b, std::integer_sequence<int, I...> /*unused*/) {
    return __builtin_shufflevector(a, b, (First + I / 2 + I % 2 * static_cast<int>(sizeof...(I)))...);
  }

  // Zipping the first half of the rows with the second, log2(rows) times, puts the columns one after another.
  template <class T, int Bytes, int Rows>
  static void zip_rows(Source from, Vector<T, Bytes> (&rows)[Rows]) {
    using V = Vector<T, Bytes>;
    constexpr int kSide = Bytes / sizeof(T);
    constexpr std::make_integer_sequence<int, kSide> kIndices;
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) rows[row] = B::template read<V>(from.data + row * from.stride);
#pragma GCC unroll 4
    for (int round = 1; round < Rows; round *= 2) {
      V zipped[Rows];
#pragma GCC unroll 8
      for (int row = 0; row < Rows / 2; ++row) {
        zipped[2 * row] = zip<0>(rows[row], rows[row + Rows / 2], kIndices);
        zipped[2 * row + 1] = zip<kSide / 2>(rows[row], rows[row + Rows / 2], kIndices);
      }
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) rows[row] = zipped[row];
    }
  }

  // A strip of rows. Either it is as high as a square, or the target is dense. The last piece may overlap.
  template <class T, int Rows, int Bytes = kSquareBytes>
  static void strip(Source from, Target to, int64_t length) {
    constexpr int kSide = Bytes / sizeof(T);
    const int64_t stride = Rows == kSide ? to.stride : Bytes;
    for (int64_t next = 0; next < length; next += kSide) {
      const int64_t column = B::smaller(next, length - kSide);
      Vector<T, Bytes> rows[Rows];
      zip_rows<T, Bytes>({from.data + column * sizeof(T), from.stride}, rows);
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) B::write(to.data + column * to.stride + row * stride, rows[row]);
    }
  }

  // With a constant count of rows and a dense target, as for the planes of an image, compilers vectorize this.
  template <class T>
  static void one_by_one(Source from, Target to, Extent extent) {
#pragma omp simd
    for (int64_t column = 0; column < extent.length; ++column) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        reinterpret_cast<T*>(to.data + column * to.stride)[row] =
            reinterpret_cast<const T*>(from.data + row * from.stride)[column];
      }
    }
  }

  // The other way: from dense pixels to planes.
  template <class T, int Length>
  static void to_planes(Source from, Target to, int64_t rows) {
#pragma omp simd
    for (int64_t row = 0; row < rows; ++row) {
      for (int column = 0; column < Length; ++column) {
        reinterpret_cast<T*>(to.data + column * to.stride)[row] =
            reinterpret_cast<const T*>(from.data)[row * Length + column];
      }
    }
  }

  template <class T>
  static void any_shape(Source from, Target to, Extent extent) {
    constexpr int64_t kSize = sizeof(T);
    constexpr int64_t kSide = kSquareBytes / kSize;
    const bool dense = to.stride == extent.rows * kSize;
    if (dense && extent.rows == 2 && extent.length >= kSide) return strip<T, 2>(from, to, extent.length);
    if (dense && extent.rows == 4 && extent.length >= kSide) return strip<T, 4>(from, to, extent.length);
    if (dense && extent.rows == 3) return one_by_one<T>(from, {to.data, 3 * kSize}, {3, extent.length});
    if (from.stride == extent.length * kSize) {
      if (extent.length == 2) return to_planes<T, 2>(from, to, extent.rows);
      if (extent.length == 3) return to_planes<T, 3>(from, to, extent.rows);
      if (extent.length == 4) return to_planes<T, 4>(from, to, extent.rows);
    }
    if (extent.rows < kSide || extent.length < kSide) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        one_by_one<T>({from.data + row * from.stride, 0}, {to.data + row * kSize, to.stride}, {1, extent.length});
      }
      return;
    }
    if constexpr (kSize == 4 && Isa::kVectorBytes > kSquareBytes) {
      if (extent.rows >= B::kLanes && extent.length >= B::kLanes)
        return by_squares<T, Isa::kVectorBytes>(from, to, extent);
    }
    by_squares<T, kSquareBytes>(from, to, extent);
  }

  template <class T, int Bytes>
  static void by_squares(Source from, Target to, Extent extent) {
    constexpr int64_t kSize = sizeof(T);
    constexpr int64_t kSide = Bytes / kSize;
    constexpr int64_t kBand = 64;  // The target's lines that stay in the cache while they fill.
    for (int64_t next_column = 0; next_column < extent.length; next_column += kBand) {
      const int64_t column = B::smaller(next_column, extent.length - kSide);
      for (int64_t next_row = 0; next_row < extent.rows; next_row += kSide) {
        const int64_t row = B::smaller(next_row, extent.rows - kSide);
        strip<T, kSide, Bytes>({from.data + row * from.stride + column * kSize, from.stride},
                               {to.data + column * to.stride + row * kSize, to.stride},
                               B::smaller(kBand, extent.length - column));
      }
    }
  }
};

}  // namespace npuc::kernels::simd
