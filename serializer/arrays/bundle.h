#pragma once

#include <optional>
#include <set>

#include "serializer/arrays/fitting.h"

namespace npuc::arrays {

// Assigns unnamed arrays, as numpy.save and numpy.savez write them, to the inputs in order.
void name_by_position(std::vector<StoredArray>& arrays, const std::vector<NamedType>& inputs);

// Arrays that hold the same samples, matched with the inputs of one graph.
class Bundle {
 public:
  // Refuses names, shapes and types that fit none of the interfaces. Adds the names that it has no use for to `unused`.
  Bundle(std::vector<StoredArray> arrays, std::string where, const std::vector<Interface>& interfaces, bool native_raw,
         std::set<std::string>& unused);

  size_t graph() const { return graph_; }
  int64_t size() const { return fit_.samples; }
  Stacking stacking() const { return fit_.stacking; }
  bool is_done() const { return position_ == size(); }

  // Where the next sample comes from, for messages.
  std::string origin() const;

  // Whether the next sample has a value for the input. Most state has one for the first sample only.
  bool gives(size_t input) const;

  // The next sample. An input that has no value in it is zeros.
  std::vector<Tensor> next();

 private:
  void choose_graph(const std::vector<Interface>& interfaces, bool native_raw);

  std::string where_;
  std::vector<NamedType> inputs_;
  std::vector<std::optional<StoredArray>> arrays_;  // For each input.
  std::set<size_t> fed_by_hand_;                    // State with a value for every sample.
  size_t graph_ = 0;
  Fit fit_{1, Stacking::kSingle};
  int64_t position_ = 0;
};

}  // namespace npuc::arrays
