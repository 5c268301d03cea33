#pragma once

#include "validate/edges.h"
#include "validate/float_model.h"
#include "validate/nodes.h"
#include "validate/replay.h"

namespace npuc::validation {

// The two models, ready to run. Any number of threads may use them at once.
struct Models {
  // The quantized graph must outlive them.
  Models(Graph float_graph, const LoweredGraph& lowered, const SessionOptions& options,
         std::vector<std::string>& warnings)
      : reference(std::move(float_graph), options),
        edges(reference.graph(), lowered.graph, warnings),
        quantized(lowered, options, Interpreter::PrepareFor::kObserving),
        replay(lowered, options) {}

  FloatModel reference;
  Edges edges;
  Interpreter quantized;
  Replay replay;
};

// One sample as the float model saw it.
struct FloatRun {
  FloatRun(const Models& models, std::vector<Tensor> given)
      : inputs(std::move(given)), activations(models.reference.run(inputs)) {}

  std::vector<Tensor> inputs;
  Activations activations;
};

}  // namespace npuc::validation
