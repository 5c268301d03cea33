#pragma once

#include <string>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::validation {

// Pairs the inputs and outputs of the two graphs. The quantized one's may be quantized, channels last or int32; the
// data and every figure are in the float model's types and layouts.
class Edges {
 public:
  // Fails if the inputs and outputs do not fit each other. Both graphs must outlive this object.
  Edges(const Graph& reference, const Graph& quantized, std::vector<std::string>& warnings);

  // The quantized graph's inputs, from the float model's.
  std::vector<Tensor> stored_inputs(std::span<const Tensor> inputs) const;

  // One input of the quantized graph in real numbers, before it is rounded.
  Tensor real_input(std::span<const Tensor> inputs, ValueId value) const;

  // The float model's outputs that the quantized graph has too, as indices of ports.
  std::vector<size_t> shared_outputs() const;

  // The quantized graph's outputs as the float model would give them. One that it lacks is left empty.
  std::vector<Tensor> as_float_outputs(std::span<const Tensor> outputs) const;

  // The float model's name for the port that the value is, or null.
  const std::string* name_of(ValueId value) const;

 private:
  struct Pair {
    size_t port;  // The float model's.
    Origin layout;
  };

  Tensor input(std::span<const Tensor> inputs, size_t port) const;

  const Graph& reference_;
  const Graph& quantized_;
  std::vector<Pair> inputs_;  // For each port of the quantized graph.
  std::vector<Pair> outputs_;
};

// The layout of a port's value, and the shape that it had in the source model.
Origin layout_of(const Graph& graph, const Port& port);

}  // namespace npuc::validation
