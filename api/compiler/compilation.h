#pragma once

#include <memory>
#include <vector>

#include "api/compiler/internal.h"
#include "api/pipeline/pipeline.h"
#include "npuc/compile.h"
#include "npuc/estimate.h"

namespace npuc {

struct Compilation::State {
  SourceModel source;
  std::vector<ImportOptions> variants;
  PipelineOptions pipeline;
  bool is_strict = false;
  CompiledModel model;
  std::vector<Decision> decisions;
  std::vector<Graph> plain;   // For each entry, the graph before the speed passes.
  int finalization_mode = 0;  // For Qualcomm's compiler.
};

struct CompilationAccess {
  using State = Compilation::State;

  static Compilation make(State state) { return Compilation(std::make_shared<State>(std::move(state))); }
  static const State& state(const Compilation& compilation) { return *compilation.state_; }
};

// What the figures of an estimate are for, and what they leave out: a sentence on each line.
std::string estimate_notes(const Estimate& estimate);

void require_one_graph_for_onnx(const CompilationAccess::State& state, const OutputPaths& paths);

// Adds the files that the paths name to those that are committed together.
void write_outputs(const Compilation& compilation, const OutputPaths& paths, OutputFiles& files);

}  // namespace npuc
