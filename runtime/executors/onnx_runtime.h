#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "delegate/target/target.h"
#include "runtime/executors/executor.h"
#include "runtime/executors/worker_process.h"

namespace npuc {

// What Qualcomm's compiler is asked for.
struct HtpSettings {
  Target target;                // A SoC.
  int finalization_mode = 0;    // The provider's htp_graph_finalization_optimization_mode.
  bool integer_blocks = false;  // Its enable_block_quant_weight_optimization.
};

// Qualcomm's own estimate for a graph. Its compiler gives one for a few SoCs only.
struct CycleEstimate {
  int64_t cycles = 0;
  int64_t spilled_bytes = 0;
  int64_t uncosted_ops = 0;  // The cycles leave these out.
};

// ONNX Runtime in a worker process, with or without Qualcomm's provider. Paths are absolute, or inside folder().
// `seconds` is a limit on processor time. A failure on the model throws a WorkerFailure, and the worker stays usable
// only if that was a refusal.
class OnnxRuntime {
 public:
  enum class Provider : uint8_t { kCpu, kQualcomm };

  // Graphs that are compiled one after another may share one binary, which is written with the last.
  enum class Sharing : uint8_t { kNone, kMoreFollow, kLast };

  // With 0 for `max_memory`, the worker may take half of the machine's.
  explicit OnnxRuntime(Provider provider, int64_t max_memory = 0, std::function<void()> on_wait = {});

  const std::string& folder() const { return process_.folder(); }
  const std::string& version() const { return version_; }  // Of the provider and of ONNX Runtime.
  double seconds_spent() const { return seconds_spent_; }
  bool is_usable() const { return is_usable_; }

  // Compiles all of `<stem>.onnx` for the NPU. Writes an EPContext model, `<stem>_ctx.onnx`, and `<stem>_ctx_qnn.bin`.
  // A new worker gives the same bytes for the same requests.
  void compile(const std::string& stem, const HtpSettings& settings, double seconds, Sharing sharing = Sharing::kNone);

  // Nothing if the compiler has no estimate for this SoC.
  std::optional<CycleEstimate> estimate(const std::string& model, const HtpSettings& settings, double seconds);

  // Makes a model the one that run() runs. With settings, its EPContext nodes run in the simulator; a model that has
  // none must be compiled whole.
  void open(const std::string& model, const std::optional<HtpSettings>& settings, bool is_compiled, double seconds);

  // `ports` has the names and types; its nodes do not matter.
  std::vector<Tensor> run(const Graph& ports, std::span<const Tensor> inputs, double seconds);

  // For a model whose shapes are open.
  std::vector<Tensor> run(const std::map<std::string, Tensor>& inputs, const std::vector<std::string>& outputs,
                          double seconds);

 private:
  struct Message;

  Message ask(Message request, double seconds, std::span<const Tensor> tensors = {});

  WorkerProcess process_;
  std::string version_;
  double seconds_spent_ = 0;
  bool is_usable_ = true;
};

// An ONNX file as an Executor: a plain one on the CPU, or with settings any one in Qualcomm's simulator.
class OnnxExecutor final : public Executor {
 public:
  struct Options {
    std::optional<HtpSettings> simulated;
    bool is_compiled = false;  // It is a device file.
    double max_seconds = 0;    // For opening it, and for each run.
    int64_t max_memory = 0;
    // Reuses an idle worker, and leaves it for the next executor with this option. Starting a worker takes longer than
    // running a small graph.
    bool keeps_worker = false;
  };

  OnnxExecutor(std::string path, Graph ports, const Options& options);
  ~OnnxExecutor() override;

  std::vector<Tensor> run(std::span<const Tensor> inputs) const override;

 private:
  void open() const;
  void leave_worker();

  std::string path_;
  Graph ports_;
  Options options_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<OnnxRuntime> runtime_;
};

}  // namespace npuc
