#pragma once

#include <memory>
#include <string>
#include <vector>

#include "npuc/compiled_model.h"
#include "npuc/data.h"
#include "npuc/source_model.h"

namespace npuc {

/// docs/commands.md describes each as a flag.
struct CompileOptions : ModelOptions {
  bool strict = false;
  bool verify = false;
  bool keep_io_copies = false;
  bool quantize_io = false;
  bool int32_io = false;
  std::vector<std::string> channels_last;
  std::vector<std::string> disabled_passes;
  std::string dump_ir;
  /// Links to store in the result, besides those that the model already has.
  std::vector<StateLink> state;
  /// Tries variants of the graph that ships, and keeps the one with the least estimate; see estimate.h.
  bool tune = false;
};

/// One thing that the compiler did, or noticed.
struct Decision {
  std::string kind;                  ///< "rewrite", "declined", "repair", "fallback", "mend" or "warning"
  std::string topic;                 ///< The pass, the rule or the kind of warning.
  std::vector<std::string> sources;  ///< The ONNX nodes concerned.
  std::string message;
};

/// Where Compilation::save() writes. An empty path is skipped.
struct OutputPaths {
  std::string context;  ///< The .npuc file.
  std::string onnx;     ///< The legal model, as standard Q/DQ ONNX.
  std::string rest;     ///< The nodes that cut_from and cut_to cut off, as ONNX.
};

class Compilation {
 public:
  const CompiledModel& model() const;
  const std::vector<Decision>& decisions() const;

  /// What `npuc check` prints: a summary, or with `verbose` every decision.
  std::string to_text(bool verbose = false) const;
  std::string to_json() const;

  /// Writes every file before it replaces any. A path that the source model was read from is refused.
  void save(const OutputPaths& paths) const;

 private:
  friend struct CompilationAccess;
  struct State;

  explicit Compilation(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

Compilation compile(const SourceModel& source, const CompileOptions& options = {});

struct TargetInfo {
  std::string name;
  int arch = 0;
  bool has_fp16 = false;
  int soc_model = 0;  ///< QNN's number for the SoC; 0 for an architecture.
  int vtcm_mb = 0;    ///< On-chip memory; 0 if it is not known.
};

/// What ModelOptions::target may name.
std::vector<TargetInfo> targets();

}  // namespace npuc
