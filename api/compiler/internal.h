#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ir/sample.h"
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

  // A graph that npuc made, and the options under which its float model was imported.
  struct Held {
    Graph graph;
    ImportOptions variant;
    std::vector<Sample> samples;  // A few that calibrated it, for the device check.
  };

  std::optional<OnnxModel> onnx;   // If it was read from ONNX.
  std::vector<Held> held;          // Otherwise.
  std::vector<std::string> files;  // All that were read for it, which no output may replace.
  std::optional<Whole> whole;      // If it is the quantized form of such a part.
  bool is_kept = true;             // A snapshot leaves out `onnx` and `whole`.
};

struct SourceAccess {
  using State = SourceModel::State;

  static SourceModel make(State state) { return SourceModel(std::make_shared<State>(std::move(state))); }
  static const State& state(const SourceModel& source) { return *source.state_; }
};

// The model as ONNX, for a cut. A graph that is held is written out for that.
OnnxModel onnx_of(const SourceModel& source);

// The graph that the model holds for these options, unless they cut it again.
const SourceAccess::State::Held* find_held(const SourceModel& source, const ImportOptions& options);

Graph import_graph(const SourceModel& source, const ImportOptions& options, Report& report);

// One for each combination of the dimensions' values.
std::vector<ImportOptions> import_variants(const ModelOptions& options);

// The same; but where no option chooses among the graphs that the model holds, one for each of those.
std::vector<ImportOptions> import_variants(const SourceModel& source, const ModelOptions& options);

}  // namespace npuc
