#include "delegate/speed/rows/signal.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/ir/ops/movement.h"

namespace npuc::speed {
namespace {

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

ValueId rectangle(Draft& draft, ValueId x, Span rows, Span columns, int64_t step = 1) {
  const Shape& shape = draft.shape(x);
  const Shape sizes = {shape[0], shape[1], rows.size(), columns.size()};
  if (sizes == shape && step == 1) return x;
  return draft.move(ops::Slice{{0, 0, rows.begin, columns.begin}, {1, 1, 1, step}, sizes}, x);
}

}  // namespace

int64_t Signal::length() const {
  int64_t total = 0;
  for (const Piece& piece : pieces_) total += piece.length;
  return total;
}

std::vector<Signal::Piece> Signal::pieces_in(Span span) const {
  std::vector<Piece> found;
  const auto take = [&](const Piece& piece, int64_t at) {
    const int64_t first = std::max(at, span.begin);
    const int64_t count = std::min(at + piece.length, span.end) - first;
    if (count <= 0) return;
    if (!piece.source && !found.empty() && !found.back().source) {
      found.back().length += count;
    } else {
      found.push_back({piece.source, piece.start + (first - at) * piece.step, count, piece.step});
    }
  };
  take({{}, 0, -span.begin, 0}, span.begin);
  int64_t at = 0;
  for (const Piece& piece : pieces_) take(piece, std::exchange(at, at + piece.length));
  take({{}, 0, span.end - at, 0}, at);
  return found;
}

Signal Signal::cut(Span span) const {
  Signal result = *this;
  result.pieces_ = pieces_in(span);
  result.offset_ -= span.begin;
  return result;
}

Signal Signal::extended(std::vector<Piece> before, const std::vector<Piece>& after) const {
  Signal result = *this;
  for (const Piece& piece : before) result.offset_ += piece.length;
  result.pieces_ = std::move(before);
  result.pieces_.insert(result.pieces_.end(), pieces_.begin(), pieces_.end());
  result.pieces_.insert(result.pieces_.end(), after.begin(), after.end());
  return result;
}

Signal Signal::between(const Draft& draft, const std::vector<ValueId>& before,
                       const std::vector<ValueId>& after) const {
  const auto whole = [&](const std::vector<ValueId>& parts) {
    std::vector<Piece> pieces;
    pieces.reserve(parts.size());
    for (const ValueId part : parts) pieces.push_back({part, 0, draft.shape(part)[3], 1});
    return pieces;
  };
  return extended(whole(before), whole(after));
}

Signal Signal::reflected(int64_t before, int64_t after) const {
  const auto backwards = [&](Span span) {
    std::vector<Piece> pieces = pieces_in(span);
    std::ranges::reverse(pieces);
    for (Piece& piece : pieces) {
      piece.start += (piece.length - 1) * piece.step;
      piece.step = -piece.step;
    }
    return pieces;
  };
  return extended(backwards({1, 1 + before}), backwards({length() - 1 - after, length() - 1}));
}

Signal Signal::with_ends_repeated(int64_t before, int64_t after) const {
  const auto repeated = [&](int64_t position, int64_t count) {
    const Piece end = pieces_in({position, position + 1})[0];
    return std::vector<Piece>(count > 0 ? 1 : 0, {end.source, end.start, count, 0});
  };
  return extended(repeated(0, before), repeated(length() - 1, after));
}

Signal Signal::converted(Draft& draft, const std::optional<Encoding>& encoding) const {
  if (encoding == encoding_) return *this;
  std::map<ValueId, ValueId> done;  // Sources first take the present encoding, so that its rounding is not skipped.
  const auto convert = [&](ValueId source) {
    if (!done.contains(source)) done[source] = draft.convert(source, encoding_);
    return done[source];
  };
  Signal result = *this;
  result.encoding_ = encoding;
  result.body_ = convert(body_);
  for (Piece& piece : result.pieces_) {
    if (piece.source) piece.source = convert(*piece.source);
  }
  return result;
}

ValueId Signal::stretch(Draft& draft, Span span) const {
  const TensorType& body = draft.type(body_);
  std::vector<ValueId> parts;
  for (Piece piece : pieces_in(span)) {
    if (!piece.source) parts.push_back(draft.filled({body.shape[0], body.shape[1], 1, piece.length}, 0, encoding_));
    while (piece.source && piece.length > 0) {
      const int64_t pitch = draft.shape(*piece.source)[3];
      const Span row = {piece.start / pitch, piece.start / pitch + 1};
      const int64_t column = piece.start % pitch;
      int64_t count = piece.length;
      if (piece.step == 0) {
        const ValueId one = rectangle(draft, *piece.source, row, {column, column + 1});
        parts.insert(parts.end(), count, one);
      } else {
        count = std::min(count, piece.step > 0 ? pitch - column : column + 1);
        parts.push_back(rectangle(draft, *piece.source, row, {column, column + count}, count > 1 ? piece.step : 1));
      }
      piece.start += count * piece.step;
      piece.length -= count;
    }
  }
  return draft.join(parts, 3, encoding_);
}

// Builds a tensor whose row r is `columns` of the body's row r + shift. Most rows are one Slice, with zeros above or
// below it; a row in which the signal starts or ends is pieced together.
ValueId Signal::block(Draft& draft, int64_t shift, Span columns, Span needed) const {
  enum class Row : uint8_t { kBody, kZero, kPieced };
  const TensorType& body = draft.type(body_);
  const int64_t rows = body.shape[2];
  const auto positions = [&](int64_t row) {
    const int64_t first = offset_ + (row + shift) * body.shape[3];
    return Span{first + columns.begin, first + columns.end};
  };
  std::vector<Row> kinds;
  for (int64_t row = 0; row < rows; ++row) {
    const Span wanted = {std::max(positions(row).begin, needed.begin), std::min(positions(row).end, needed.end)};
    const std::vector<Piece> pieces = pieces_in(wanted);
    const auto is_in_place = [&](const Piece& piece) {
      return pieces.size() == 1 && piece.source == body_ && piece.step == 1 && piece.start == wanted.begin - offset_;
    };
    if (row + shift >= 0 && row + shift < rows && std::ranges::all_of(pieces, is_in_place)) {
      kinds.push_back(Row::kBody);
    } else {
      kinds.push_back(std::ranges::none_of(pieces, [](const Piece& piece) { return piece.source.has_value(); })
                          ? Row::kZero
                          : Row::kPieced);
    }
  }

  Span filled = {0, rows};
  while (filled.size() > 0 && kinds[filled.begin] == Row::kZero) ++filled.begin;
  while (filled.size() > 0 && kinds[filled.end - 1] == Row::kZero) --filled.end;
  if (filled.size() == 0) return draft.filled({body.shape[0], body.shape[1], rows, columns.size()}, 0, encoding_);

  std::vector<ValueId> parts;
  for (int64_t row = filled.begin; row < filled.end;) {
    const int64_t first = row++;
    while (kinds[first] == Row::kBody && row < filled.end && kinds[row] == Row::kBody) ++row;
    parts.push_back(kinds[first] == Row::kBody ? rectangle(draft, body_, {first + shift, row + shift}, columns)
                                               : stretch(draft, positions(first)));
  }
  if (filled.size() < rows && parts.size() == 1 && kinds[filled.begin] == Row::kBody)
    return draft.move(ops::Pad{{0, 0, filled.begin, 0}, {0, 0, rows - filled.end, 0}}, parts[0]);

  // The zeros are joined by a Concat: HTP miscomputes a Pad of pieced-together rows that it holds channels first.
  const auto zeros = [&](int64_t count) {
    return draft.filled({body.shape[0], body.shape[1], count, columns.size()}, 0, encoding_);
  };
  if (filled.begin > 0) parts.insert(parts.begin(), zeros(filled.begin));
  if (filled.end < rows) parts.push_back(zeros(rows - filled.end));
  return parts.size() == 1 ? parts[0] : draft.join(parts, 2, encoding_);
}

ValueId Signal::window(Draft& draft, Span columns, Span needed) const {
  const int64_t pitch = draft.shape(body_)[3];
  // The tiles before the column in which the body ends need no piecing together.
  const auto main = std::ranges::max_element(
      pieces_, {}, [&](const Piece& piece) { return piece.source == body_ ? piece.length : 0; });
  const int64_t last = main->start + main->length;
  const int64_t intact = last + offset_ < needed.end ? last % pitch / kTile * kTile : 0;
  std::vector<ValueId> blocks;
  for (int64_t at = columns.begin - offset_; at < columns.end - offset_;) {
    const int64_t shift = floor_div(at, pitch);
    int64_t end = std::min(columns.end - offset_, (shift + 1) * pitch);
    const int64_t split = shift * pitch + intact;
    if (at < split && split < end) end = split;
    blocks.push_back(block(draft, shift, {at - shift * pitch, end - shift * pitch}, needed));
    at = end;
  }
  return draft.join(blocks, 3, encoding_);
}

Span Signal::aligned(Span columns) const {
  return {floor_div(columns.begin - offset_, kTile) * kTile + offset_, columns.end};
}

}  // namespace npuc::speed
