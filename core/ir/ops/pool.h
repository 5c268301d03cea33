#pragma once

#include "core/ir/op.h"
#include "core/ir/ops/window.h"

namespace npuc::ops {

// ONNX's MaxPool, AveragePool and LpPool; a global pool has a kernel as large as the input. Padding takes no part in a
// maximum, and counts towards an average only with count_include_pad. What ceil_mode adds never counts.
// Each pad is less than the kernel's extent. Max also takes plain integers.
struct Pool {
  enum class Kind : uint8_t { kMax, kAverage, kLp };
  enum class Indices : uint8_t { kNone, kRowMajor, kColumnMajor };
  static constexpr std::string_view kName = "Pool";

  Kind kind = Kind::kMax;
  Shape kernel;
  Window window;
  bool ceil_mode = false;
  bool count_include_pad = false;
  int64_t p = 2;
  Indices indices = Indices::kNone;  // A second output of int64 offsets into the channels-first input, in either form.
  bool channels_last = false;

  // The window with enough end padding to give the same result without ceil_mode, on an input of these spatial sizes.
  Window window_without_ceil_mode(const Shape& input) const;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return kind == Kind::kMax && indices == Indices::kNone; }
  std::string_view label() const;
  std::string qnn_name(const Signature& signature) const;
};
std::span<const std::string_view> enum_names(Pool::Kind);
std::span<const std::string_view> enum_names(Pool::Indices);

}  // namespace npuc::ops
