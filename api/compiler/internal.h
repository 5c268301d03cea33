#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/import.h"
#include "npuc/source_model.h"

// Between the public types and the compiler's.
namespace npuc {

struct SourceModel::State {
  // A float model, and the options that cut a part out of it.
  struct Whole {
    OnnxModel onnx;
    ImportOptions cut;
  };

  OnnxModel onnx;
  std::vector<std::string> files;  // All that were read for it, which no output may replace.
  std::optional<Whole> whole;      // If it is the quantized form of such a part.
};

struct SourceAccess {
  using State = SourceModel::State;

  static SourceModel make(State state) { return SourceModel(std::make_shared<State>(std::move(state))); }
  static const State& state(const SourceModel& source) { return *source.state_; }
};

inline const OnnxModel& onnx_of(const SourceModel& source) { return SourceAccess::state(source).onnx; }

// One for each combination of the dimensions' values.
std::vector<ImportOptions> import_variants(const ModelOptions& options);

}  // namespace npuc
