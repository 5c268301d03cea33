#pragma once

#include <optional>
#include <vector>

#include "quant/calibrate/statistics.h"

namespace npuc::calibrate {

// Float tensors that get one encoding, so that nothing between them rounds again or needs a Convert.
struct Group {
  std::vector<ValueId> values;

  // The values that an op computes with, or that are outputs. The rest are only selected from, so they may saturate.
  std::vector<ValueId> exits;

  // Constants that the group's values are picked from, such as embedding tables. The samples may miss their extremes.
  std::vector<ValueId> tables;

  std::optional<NodeId> fixed_by;  // An op whose output encoding HTP forces.
  bool is_state = false;
  bool is_fed = false;  // It starts at an input or a Cast, so it is first quantized for those that read it.
};

// A part of a Concat whose range is this many times narrower than the whole is rounded on its own.
inline constexpr float kUnlikeRanges = 16;

// Whether the node takes a part out of one of the graph's inputs, as it takes h or c out of an LSTM's stacked state.
bool takes_part_of_an_input(const Graph& graph, const Node& node);

// Whether a constant at this input has to take the encoding of the node's output.
bool is_table(const Node& node, size_t slot);

class Groups : public std::vector<Group> {
 public:
  // The statistics may be empty. A value shares the group of its twin, and state has one group for both its ends.
  Groups(const Graph& graph, const Statistics& statistics, const Samples& samples, const std::vector<ValueId>& twins);

  // Nothing for a constant, an integer or a value that is already encoded.
  std::optional<size_t> index_for(ValueId value) const { return by_value_[index_of(value)]; }

  // Whether the node only passes on, or picks from, the values of this input, under the same encoding.
  bool passes_on(const Node& node, size_t slot) const;

 private:
  std::vector<std::optional<size_t>> by_value_;
};

}  // namespace npuc::calibrate
