#pragma once

#include <chrono>

#include "api/runtime/internal.h"
#include "npuc/session.h"
#include "runtime/interpreter/interpreter.h"
#include "serializer/context/serializer.h"

// What the public handles hide, for the files of this folder.
namespace npuc {

struct CompiledModel::State {
  Program program;
  std::vector<GraphInfo> graphs;
  double read_ms = 0;
  std::vector<std::string> made_from;
  std::vector<std::string> loaded_from;
  uint32_t format_version = kFormatVersion;
  OpenExecutor open_foreign;
};

struct ModelAccess {
  static CompiledModel make(CompiledModel::State state);
  static const CompiledModel::State& state(const CompiledModel& model) { return *model.state_; }
};

struct PreparedGraph {
  Interpreter interpreter;
  double prepare_ms;
};

struct SessionAccess {
  static const PreparedGraph& prepared(const Session& session, size_t graph);
};

// The inputs, which choose_graph() has accepted, in the order of the graph's ports.
std::vector<Tensor> in_port_order(const Graph& graph, const Arrays& inputs);

class Stopwatch {
 public:
  double elapsed_ms() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

}  // namespace npuc
