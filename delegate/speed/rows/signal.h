#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "delegate/speed/draft.h"

namespace npuc::speed {

// HTP works on tiles of this many rows and columns. Joining tensors within a tile makes it shift all that follows.
inline constexpr int64_t kTile = 8;
inline constexpr int64_t kTileChannels = 32;

// Positions from `begin` up to `end`.
struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

// A sequence that is held in a tensor [N, C, rows, pitch], its "body", with a record of what was since cut off or
// joined to its ends. So a Pad, a Slice or a Concat along time adds no node until something reads the result. The
// signal is zero beyond its ends.
class Signal {
 public:
  // The first `length` positions of the rows. What lies after them is junk.
  Signal(const Draft& draft, ValueId rows, int64_t length)
      : body_(rows), encoding_(draft.type(rows).encoding), pieces_{{rows, 0, length, 1}} {}

  ValueId body() const { return body_; }
  int64_t length() const;

  Signal cut(Span span) const;
  // The signal with these parts joined before and after it. Each part is [N, C, 1, length].
  Signal between(const Draft& draft, const std::vector<ValueId>& before, const std::vector<ValueId>& after) const;
  Signal reflected(int64_t before, int64_t after) const;
  Signal with_ends_repeated(int64_t before, int64_t after) const;
  // The signal under another encoding. The Concats that join its pieces requantize them.
  Signal converted(Draft& draft, const std::optional<Encoding>& encoding) const;

  // Builds a tensor of one row that holds these positions.
  ValueId stretch(Draft& draft, Span span) const;
  // Builds a tensor whose row r holds the positions `columns` + r x pitch. Positions outside `needed` may be junk.
  ValueId window(Draft& draft, Span columns, Span needed) const;
  // Extends the columns to the left, so that they start on a tile boundary of the body.
  Span aligned(Span columns) const;

 private:
  // `length` positions of a tensor in rows, `step` apart; or zeros.
  struct Piece {
    std::optional<ValueId> source;
    int64_t start;
    int64_t length;
    int64_t step;
  };

  std::vector<Piece> pieces_in(Span span) const;
  Signal extended(std::vector<Piece> before, const std::vector<Piece>& after) const;
  ValueId block(Draft& draft, int64_t shift, Span columns, Span needed) const;

  ValueId body_;
  std::optional<Encoding> encoding_;  // Under which each piece is read.
  int64_t offset_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace npuc::speed
