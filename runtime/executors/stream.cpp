#include "runtime/executors/stream.h"

namespace npuc {

std::vector<Tensor> FedBackState::inputs_of(const Sample& sample) const {
  std::vector<Tensor> inputs = sample.inputs;
  for (const size_t input : sample.fed_back) {
    const auto kept = kept_.find(input);
    if (kept == kept_.end()) continue;
    const TensorType type = inputs[input].type;
    require(kept->second.type.shape == type.shape, "the state has the shape {}, and these inputs need {}",
            to_string(kept->second.type.shape), to_string(type.shape));
    // Requantizes if the output that is fed back has another encoding than its input.
    inputs[input] = kept->second.type == type ? kept->second : Tensor::from_floats(type, kept->second.to_floats());
  }
  return inputs;
}

void FedBackState::keep(std::span<const Tensor> outputs) {
  for (const StatePorts& ports : ports_) kept_.insert_or_assign(ports.input, outputs[ports.output]);
}

}  // namespace npuc
