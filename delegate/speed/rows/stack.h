#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/ir/graph.h"

// Finds the parts of a graph that can work on time folded into rows. time_into_rows.cpp defines the terms.
namespace npuc::speed {

// A tensor of rank 3, or of rank 4 with a middle axis of size 1, read as [N, C, T] or as [N, T, C].
struct Sequence {
  bool channels_last;
  int64_t time_axis;
  int64_t channel_axis;
  int64_t batch;
  int64_t channels;
  int64_t length;

  static std::optional<Sequence> of(const Shape& shape, bool channels_last);
  // Reads the shape of another tensor, which broadcasts to this one, with the same time and channel axes.
  Sequence of_operand(const Shape& shape) const;
  // [N, C, rows, pitch] or [N, rows, pitch, C].
  Shape in_rows(int64_t rows, int64_t pitch) const;
  int64_t channel_axis_in_rows() const { return channels_last ? 3 : 1; }
};

// Connected nodes, all of whose sequences can share one number of rows.
struct Stack {
  struct Member {
    Sequence sequence;
    int64_t rate;  // Its row length is this multiple of Folding::unit. Strides and upsampling change the rate.
  };

  std::vector<NodeId> nodes;  // In order.
  std::map<ValueId, Member> members;
};

// The stacks around convolutions and pools of height 1. No node is in two of them.
std::vector<Stack> find_stacks(const Graph& graph);

// Whether the node only pads, cuts or joins along time.
bool is_along_time(const Graph& graph, const Node& node, const Sequence& result);
// The operand of a Concat along time to which the others are joined.
size_t longest_operand(const Graph& graph, const Node& concat);

}  // namespace npuc::speed
