#pragma once

#include "runtime/kernels/simd/block.h"

namespace npuc::kernels::simd {

template <class Isa>
class Lookups {
  using B = Blocks<Isa>;
  using Bytes = Vector<int8_t, Isa::kVectorBytes>;

 public:
  [[gnu::flatten]] static void lookup(const Lookup& op, const std::byte* indices, std::byte* values, int64_t count) {
    if (op.index_bytes == 2) {
      if (op.value_bytes == 1) return one_by_one<uint16_t, uint8_t>(op.table, indices, values, 0, count);
      int64_t done = 0;
      if constexpr (requires { &Isa::gather_shorts; }) done = by_gathers(op.table, indices, values, count);
      return one_by_one<uint16_t, uint16_t>(op.table, indices, values, done, count);
    }
    if (op.value_bytes == 2) return one_by_one<uint8_t, uint16_t>(op.table, indices, values, 0, count);
    int64_t done = 0;
    if constexpr (requires { &Isa::permute_shorts; }) {
      done = by_permutes(op.table, indices, values, count);
    } else if constexpr (requires { &Isa::shuffle_bytes; }) {
      done = by_shuffles(op.table, indices, values, count);
    }
    one_by_one<uint8_t, uint8_t>(op.table, indices, values, done, count);
  }

 private:
  template <class Index, class Value>
  static void one_by_one(const std::byte* table, const std::byte* indices, std::byte* values, int64_t first,
                         int64_t end) {
    const auto* entries = reinterpret_cast<const Value*>(table);
#pragma GCC unroll 8
    for (int64_t i = first; i < end; ++i) {
      reinterpret_cast<Value*>(values)[i] = entries[reinterpret_cast<const Index*>(indices)[i]];
    }
  }

  static int64_t by_gathers(const std::byte* table, const std::byte* indices, std::byte* values, int64_t count) {
    using Unsigned = Vector<uint32_t, Isa::kVectorBytes>;
    const auto gather = [&](Unsigned at) {
      return reinterpret_cast<Unsigned>(Isa::gather_shorts(table, reinterpret_cast<typename B::Ints>(at)));
    };
    int64_t first = 0;
    for (; first + B::kLength <= count; first += B::kLength) {
      const auto pairs = B::template read<Unsigned>(indices + 2 * first);
      B::write(values + 2 * first, (gather(pairs & 0xFFFF) & 0xFFFF) | gather(pairs >> 16) << 16);
    }
    return first;
  }

  // The table is 128 pairs of entries in four vectors. An index finds its pair, and its lowest bit chooses.
  static int64_t by_permutes(const std::byte* table, const std::byte* indices, std::byte* values, int64_t count) {
    using Shorts = Vector<uint16_t, Isa::kVectorBytes>;
    static_assert(4 * sizeof(Shorts) == 256);
    Shorts pairs[4];
    std::memcpy(pairs, table, sizeof(pairs));
    const auto pair_at = [&](Shorts index, auto is_upper) {
      return is_upper ? Isa::permute_shorts(pairs[2], pairs[3], index) : Isa::permute_shorts(pairs[0], pairs[1], index);
    };
    int64_t first = 0;
    for (; first + Isa::kVectorBytes <= count; first += Isa::kVectorBytes) {
      const auto x = B::template read<Shorts>(indices + first);
      const Shorts even = pair_at(x >> 1, (x & 0x80) != 0);
      const Shorts odd = pair_at(x >> 9, x >= 0x8000);
      const Shorts low = (x & 1) != 0 ? even >> 8 : even;
      const Shorts high = (x & 0x100) != 0 ? odd : odd << 8;
      B::write(values + first, (low & 0xFF) | (high & 0xFF00));
    }
    return first;
  }

  // A shuffle looks up 16 entries, and gives 0 for a negative index. Taking 16 from the index each time, an element
  // meets the pieces of its half of the table up to its own. Each piece is XORed with the one before, so all the
  // others cancel.
  static int64_t by_shuffles(const std::byte* table, const std::byte* indices, std::byte* values, int64_t count) {
    constexpr int kPiece = 16;
    constexpr int kPiecesInHalf = 8;
    using Piece = Vector<int8_t, kPiece>;
    Bytes pieces[2 * kPiecesInHalf];
    for (int piece = 0; piece < 2 * kPiecesInHalf; ++piece) {
      auto entries = B::template read<Piece>(table + piece * kPiece);
      if (piece % kPiecesInHalf != 0) entries ^= B::template read<Piece>(table + (piece - 1) * kPiece);
      for (int at = 0; at < sizeof(Bytes); at += kPiece)
        B::write(reinterpret_cast<std::byte*>(&pieces[piece]) + at, entries);
    }
    int64_t first = 0;
    for (; first + Isa::kVectorBytes <= count; first += Isa::kVectorBytes) {
      const auto x = B::template read<Bytes>(indices + first);
      Bytes index = x & 127;
      Bytes low{};
      Bytes high{};
#pragma GCC unroll 8
      for (int piece = 0; piece < kPiecesInHalf; ++piece, index -= kPiece) {
        low ^= Isa::shuffle_bytes(pieces[piece], index);
        high ^= Isa::shuffle_bytes(pieces[kPiecesInHalf + piece], index);
      }
      B::write(values + first, x < 0 ? high : low);
    }
    return first;
  }
};

}  // namespace npuc::kernels::simd
