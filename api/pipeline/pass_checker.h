#pragma once

#include <map>
#include <string>

#include "core/rewrite/pass.h"
#include "core/support/memory_limit.h"

namespace npuc {

// What --verify does: runs the graph on seeded input after each pass, and fails, naming the pass and the tensor, if it
// computes something else than before.
//
// A quantized network amplifies one differing step until its outputs cannot be compared. So every tensor that holds one
// of the user's is compared as soon as it is computed, and then replaced by the earlier result. Each op is judged
// alone: to one step, or in float to a thousandth of the tensor's range.
class PassChecker {
 public:
  PassChecker(const Graph& graph, const MemoryLimit& limit);

  // After a repair, which may change values, it only starts afresh.
  void check(const Pass& pass, const Graph& graph);

 private:
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  // With no pass, records the results instead of comparing them.
  void run(const Graph& graph, const Pass* pass);

  std::optional<int64_t> index_;  // What every wide integer input holds, if a mix of 0 and 1 cannot be run.
  Tensors inner_;                 // By origin, in the user's layout.
  Tensors outputs_;
};

}  // namespace npuc
