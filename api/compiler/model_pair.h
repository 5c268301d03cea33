#pragma once

#include <vector>

#include "core/ir/program.h"
#include "npuc/validate.h"
#include "serializer/arrays/interface.h"

namespace npuc {

// The float and the quantized model, for each set of shapes that they may be run with. The data picks one.
class ModelPair {
 public:
  // The arguments must outlive it.
  ModelPair(const SourceModel& float_model, const QuantizedModel& quantized, const ModelOptions& options);

  // The float model's, with the state that either model came with, and these links besides.
  std::vector<Interface> interfaces(const std::vector<StatePair>& linked) const;

  const Graph& float_graph(size_t index) const { return float_graphs_[index]; }

  // Compiles it, unless it came as a context.
  LoweredGraph quantized_graph(size_t index) const;

  const std::string& target() const;

 private:
  void import_for(const Program& program, const SourceModel& float_model);

  const QuantizedModel& quantized_;
  const ModelOptions& options_;
  std::vector<Graph> float_graphs_;
  std::vector<Graph> quantized_graphs_;  // As imported, unless the model came as a context.
};

}  // namespace npuc
