#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/ir/sample.h"
#include "core/ir/state.h"

namespace npuc {

// What one stream carries from a run to the next. Every command, and Session's streams, feed state through this.
class FedBackState {
 public:
  explicit FedBackState(std::vector<StatePorts> ports = {}) : ports_(std::move(ports)) {}

  // The sample's inputs, with those that are fed back replaced by the outputs that keep() stored.
  std::vector<Tensor> inputs_of(const Sample& sample) const;

  // Stores the outputs that feed the next run. With no state it does nothing, so any number of threads may call it
  // then.
  void keep(std::span<const Tensor> outputs);

  void reset() { kept_.clear(); }

 private:
  std::vector<StatePorts> ports_;
  std::map<size_t, Tensor> kept_;  // By input.
};

}  // namespace npuc
