#pragma once

#include <string>
#include <vector>

#include "core/ir/context.h"
#include "core/ir/report.h"
#include "delegate/target/target.h"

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
};

struct CompiledGraph {
  Graph legal;  // After the repairs and before the layout: what is emitted as ONNX.
  LoweredGraph lowered;
};

// Takes an imported graph through every stage.
CompiledGraph compile_graph(Graph graph, const PipelineOptions& options, Report& report);

// The names that may be disabled.
std::vector<std::string> optional_passes();

}  // namespace npuc
