#pragma once

#include <string>
#include <vector>

#include "validate/matching.h"

namespace npuc::validation {

// What the quantized graph computes between tensors that both models have. Mostly that is one node.
struct Layer {
  ValueId value;  // Its result, in the quantized graph.
  Match match;

  // The float model's nodes that it stands for, the one that matters most first, and their ops: "Conv+Relu".
  Sources sources;
  std::string op;
};

class Layers {
 public:
  // The models must outlive it.
  Layers(const Models& models, const Matches& matches);

  // In the order in which they run.
  const std::vector<Layer>& all() const { return layers_; }
  std::optional<size_t> ending_in(ValueId value) const { return index_[index_of(value)]; }

  // Names of tensors that only one of the models has.
  const std::vector<std::string>& only_quantized() const { return only_quantized_; }
  const std::vector<std::string>& only_float() const { return only_float_; }

  // What the layer should give, in its own layout.
  Tensor expected(const Layer& layer, const FloatRun& sample) const;

  // Runs one layer on the float model's input, and gives its result. The callback sees each value in it.
  Tensor replay(const Layer& layer, const FloatRun& sample,
                const std::function<void(const Replay::Step&)>& observe = {}) const;

 private:
  bool is_own_layer(ValueId value, const Matches& matches) const;
  void name_layer(Layer& layer, const std::vector<bool>& is_boundary) const;
  void list_unmatched(const Matches& matches);

  const Models& models_;
  const Graph& graph_;
  std::vector<Layer> layers_;
  std::vector<std::optional<size_t>> index_;
  std::vector<std::string> only_quantized_;
  std::vector<std::string> only_float_;
};

// Whether a repair chose the value's encoding: an op's fixed output encoding, which a Convert then takes to the model's
// own, or the symmetric encoding that a Convert gives a 16-bit operand of a product.
bool is_repaired(const Graph& graph, ValueId value);

}  // namespace npuc::validation
