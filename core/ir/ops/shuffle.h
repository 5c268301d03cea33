#pragma once

#include "core/ir/op.h"

// Ops that rearrange the channels of an image of any type.
namespace npuc::ops {

// Rank 4. The channels are ordered row, column, depth (ONNX's DCR), or with depth_first depth, row, column (CRD).
struct DepthToSpace {
  static constexpr std::string_view kName = "DepthToSpace";

  int64_t block = 1;
  bool depth_first = false;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

// The inverse of DepthToSpace without depth_first.
struct SpaceToDepth {
  static constexpr std::string_view kName = "SpaceToDepth";

  int64_t block = 1;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

// Views the channels as [groups, C / groups] and transposes them.
struct ChannelShuffle {
  static constexpr std::string_view kName = "ChannelShuffle";

  int64_t groups = 1;
  bool channels_last = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  bool selects_values() const { return true; }
};

}  // namespace npuc::ops
