#pragma once

#include "core/ir/op.h"

// Ops that move elements of any type, by position alone.
namespace npuc::ops {

// Also Squeeze, Unsqueeze and Flatten; and, where the shape stays, Identity.
struct Reshape {
  static constexpr std::string_view kName = "Reshape";

  Shape shape;

  void fields(Fields& field) { field("shape", shape); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

struct Transpose {
  static constexpr std::string_view kName = "Transpose";

  Ints permutation;

  void fields(Fields& field) { field("permutation", permutation); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  static constexpr bool kAllInputsAlike = true;

  int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
  std::optional<Concat> follow(const AxisChange& change, Operands operands) const;
};

// Along each axis, `sizes` elements from `starts`, `steps` apart. A step may be negative. A Split is several of these.
struct Slice {
  static constexpr std::string_view kName = "Slice";

  Ints starts;
  Ints steps;
  Shape sizes;

  // Indices begin to end of one axis, and the whole of the others.
  static Slice along(const Shape& shape, int64_t axis, int64_t begin, int64_t end);

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
  std::optional<Slice> follow(const AxisChange& change, Operands operands) const;
  std::string qnn_name(const Signature& /*unused*/) const { return "StridedSlice"; }
};

// The amounts are never negative: cropping is a Slice. Reflecting and wrapping repeat as often as needed.
struct Pad {
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };
  static constexpr std::string_view kName = "Pad";

  Ints begin;
  Ints end;
  Mode mode = Mode::kConstant;
  float value = 0;  // A real value, so it is quantized with the output.

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return mode != Mode::kConstant || value == 0; }
  std::optional<Pad> follow(const AxisChange& change, Operands operands) const;
};
std::span<const std::string_view> enum_names(Pad::Mode);

struct Tile {
  static constexpr std::string_view kName = "Tile";

  Ints repeats;

  void fields(Fields& field) { field("repeats", repeats); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
  std::optional<Tile> follow(const AxisChange& change, Operands operands) const;
};

// Broadcasts to exactly this shape.
struct Expand {
  static constexpr std::string_view kName = "Expand";

  Shape shape;

  void fields(Fields& field) { field("shape", shape); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
  std::optional<Expand> follow(const AxisChange& change, Operands operands) const;
};

// Keeps a triangle of the last two axes, and zeroes the rest.
struct Trilu {
  static constexpr std::string_view kName = "Trilu";

  bool upper = true;
  int64_t diagonal = 0;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

}  // namespace npuc::ops
