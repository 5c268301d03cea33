#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/pipeline/passes.h"
#include "core/ir/program.h"
#include "quant/calibrate/stages.h"

namespace npuc {

struct PipelineOptions {
  Target target;
  std::vector<std::string> disabled_passes;
  std::vector<std::string> channels_last;  // Globs over the inputs and outputs.
  bool int32_io = false;
  bool quantize_io = false;
  bool keep_io_copies = false;
  bool verify = false;
  std::string dump_folder;              // Gets the graph as text after each pass that changed it.
  std::vector<std::string> files_read;  // No dump may replace one.
  int64_t max_memory = 0;
  SpeedChoices speed;
};

// Runs stretches of the pass list, under --disable-pass, --verify and --dump-ir.
class Pipeline final : public calibrate::Stages {
 public:
  // Refuses a disabled pass that does not exist, or that is required.
  explicit Pipeline(PipelineOptions options);

  // Takes an imported graph through every stage.
  Entry compile(Graph graph, Report& report);

  // The same but for the speed passes: the entry holds the plain graph.
  Entry compile_plainly(Graph graph, Report& report);

  // The graph that ships. What the speed passes leave alone keeps its names.
  Graph speed_up(Graph plain, Report& report);

  // The entry for a graph that has been placed, and is to ship as it is.
  Entry adopt(Graph shipped, Report& report);

  // Makes legal again a shipped graph in which a few nodes have other ops or encodings, and places them.
  Graph legalize_again(Graph shipped, Report& report) const;

  void prepare(Graph& graph, const calibrate::Preparation& preparation, Report& report) override;
  Graph finish(Graph encoded, Report& report) override;
  Graph finish_trial(Graph encoded, Report& report) const override;
  LoweredGraph lower_trial(Graph finished, Report& report) const override;

  const PipelineOptions& options() const { return options_; }
  PipelineOptions& options() { return options_; }

 private:
  using Stretch = std::function<void(Passes&, Graph&)>;

  void run_watched(Graph& graph, const PassOptions& options, Report& report, const Stretch& stretch);
  void run_unwatched(Graph& graph, const PassOptions& options, Report& report, const Stretch& stretch) const;
  void dump(std::string_view stage, const Graph& graph);
  PassOptions for_compiler() const;
  PassOptions for_quantizer() const;

  PipelineOptions options_;
  int dumps_ = 0;
};

// The names that may be disabled.
std::vector<std::string> optional_passes();

}  // namespace npuc
