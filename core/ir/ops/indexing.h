#pragma once

#include "core/ir/op.h"

// Ops that move elements of any type by int32 or int64 indices, as ONNX defines them. A negative index counts from the
// end, and one out of range is an error at run time.
namespace npuc::ops {

// Data, indices.
struct Gather {
  static constexpr std::string_view kName = "Gather";

  int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
  std::optional<Gather> follow(const AxisChange& change, Operands operands) const;
};

struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";

  int64_t axis = 0;

  void fields(Fields& field) { field("axis", axis); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

struct GatherNd {
  static constexpr std::string_view kName = "GatherNd";

  int64_t batch_dims = 0;

  void fields(Fields& field) { field("batch_dims", batch_dims); }
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };
std::span<const std::string_view> enum_names(ScatterReduction);

// Data, indices, updates. Updates apply in row-major order.
struct ScatterElements {
  static constexpr std::string_view kName = "ScatterElements";

  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::kNone;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

struct ScatterNd {
  static constexpr std::string_view kName = "ScatterNd";

  ScatterReduction reduction = ScatterReduction::kNone;

  void fields(Fields& field) { field("reduction", reduction); }
  Types infer(Operands operands) const;
};

// Indices, and the values [off, on]. An index out of range gives a row that is all off.
struct OneHot {
  static constexpr std::string_view kName = "OneHot";

  int64_t axis = 0;  // Of the result.
  int64_t depth = 1;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

}  // namespace npuc::ops
