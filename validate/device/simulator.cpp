#include "validate/device/simulator.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include <xxhash.h>

#include "core/ir/ops/weighted.h"
#include "core/ir/printer.h"
#include "core/support/atomic_file.h"
#include "frontend/file/writer.h"
#include "serializer/onnx/export.h"

namespace npuc::device {
namespace {

using enum Verdict::Kind;

constexpr std::string_view kJudgeRevision = "4";  // Raise it when Expectation changes, so that old verdicts lapse.

class Hash {
 public:
  void add(std::span<const std::byte> bytes) {
    const XXH128_hash_t next = XXH3_128bits(bytes.data(), bytes.size());
    parts_.insert(parts_.end(), {next.high64, next.low64});
  }

  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }

  // Also hashes the op types and initializers of the exported ONNX, so that exporting an op as other ONNX ops gives
  // another key.
  void add(const Graph& graph) {
    frontend::Model model = to_onnx_model(graph);
    for (frontend::StoredTensor& tensor : model.graph.initializers) add(std::exchange(tensor.data, {}).bytes());
    add(frontend::serialize_model(model));
    for (const NodeId id : graph.sorted_nodes()) add(graph.node(id).cpu_reason);
    add(to_string(graph));
  }

  std::string text() const {
    const XXH128_hash_t all = XXH3_128bits(parts_.data(), parts_.size() * sizeof(uint64_t));
    return fmt::format("{:016x}{:016x}", all.high64, all.low64);
  }

 private:
  std::vector<uint64_t> parts_;
};

std::filesystem::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache != '\0') return std::filesystem::path(cache) / "npuc/verdicts";
  return home != nullptr ? std::filesystem::path(home) / ".cache/npuc/verdicts" : "";
}

std::optional<Verdict> recall(const std::string& key) {
  if (cache_folder().empty()) return std::nullopt;
  std::ifstream file(cache_folder() / key);
  int kind = 0;
  Verdict verdict;
  if (!(file >> kind >> verdict.sqnr_db) || kind < 0 || kind > static_cast<int>(kWrong)) return std::nullopt;
  verdict.kind = static_cast<Verdict::Kind>(kind);
  std::getline(file >> std::ws, verdict.symptom);
  return verdict;
}

// Ignores write errors, since a missing cache entry costs only time.
void remember(const std::string& key, const Verdict& verdict) {
  std::error_code error;
  if (cache_folder().empty() || (std::filesystem::create_directories(cache_folder(), error), error)) return;
  try {
    AtomicFile file(cache_folder() / key);
    file.write(fmt::format("{} {} {}\n", static_cast<int>(verdict.kind), verdict.sqnr_db, verdict.symptom));
    file.commit();
  } catch (const Error&) {
    return;
  }
}

}  // namespace

Simulator::Simulator(const HtpSettings& settings, int64_t max_memory, std::function<void()> on_wait)
    : settings_(settings), max_memory_(max_memory), on_wait_(std::move(on_wait)) {}

OnnxRuntime& Simulator::runtime(bool must_be_new) {
  if (!runtime_ || !runtime_->is_usable() || must_be_new) {
    spent_ = seconds_spent();
    runtime_.reset();
    runtime_ = std::make_unique<OnnxRuntime>(OnnxRuntime::Provider::kQualcomm, max_memory_, on_wait_);
  }
  return *runtime_;
}

DeviceFile Simulator::compile(const Graph& graph) { return compile_for_device(graph, settings_, runtime(true)); }

std::string Simulator::key_of(const Graph& graph, const Graph& meant, std::span<const Tensors> samples) {
  Hash hash;
  hash.add(fmt::format("{} {} {} {}", kJudgeRevision, runtime().version(), settings_.target.name,
                       settings_.finalization_mode));
  hash.add(graph);
  if (&meant != &graph) hash.add(meant);
  for (const Tensors& inputs : samples) {
    for (const Tensor& input : inputs) hash.add(input.data.bytes());
  }
  return hash.text();
}

Verdict Simulator::judge(const Graph& graph, const Graph& meant, std::span<const Tensors> samples, double seconds,
                         const DeviceFile* file) {
  const std::string key = key_of(graph, meant, samples);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  if (const std::optional<Verdict> known = recall(key)) return *known;
  try {
    const Verdict verdict = simulate(graph, meant, samples, seconds, file);
    remember(key, verdict);
    return verdict;
  } catch (const CompileFailure& failure) {
    // A failure may be caused by this machine, so it is remembered for this run only, and not on disk.
    return known_[key] = verdict_on(failure);
  } catch (const WorkerFailure& failure) {
    if (failure.kind() != WorkerFailure::Kind::kTimedOut)
      return known_[key] = {kWrong, 0, fmt::format("Qualcomm's simulator {}", failure.what())};
    spent_ += seconds;
    return {kUnchecked};
  }
}

Verdict Simulator::judge_compiling(const Graph& graph) {
  const std::string key = key_of(graph, graph, {});
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  try {
    compile_for_device(graph, settings_, runtime());
    return known_[key] = {kRight};
  } catch (const CompileFailure& failure) {
    return known_[key] = verdict_on(failure);
  }
}

Verdict Simulator::simulate(const Graph& graph, const Graph& meant, std::span<const Tensors> samples, double seconds,
                            const DeviceFile* file) {
  OnnxRuntime& worker = runtime();
  OutputFiles scratch({});
  DeviceFile compiled = file != nullptr ? *file : compile_for_device(graph, settings_, worker);
  // The provider leaves the CPU's nodes alone only in a file that has an HTP context, as the whole device file will. So
  // a stretch with no HTP context runs without the provider.
  const auto provider = compiled.context_count() > 0 ? std::optional(settings_) : std::nullopt;
  write_device_file(std::move(compiled), scratch, worker.folder() + "/device.onnx");
  scratch.commit();
  worker.open("device.onnx", provider, true, seconds);
  std::vector<Tensors> outputs;
  for (const Tensors& inputs : samples)
    outputs.push_back(worker.run(graph, inputs, seconds / static_cast<double>(samples.size())));
  return Expectation(meant, samples).judge(outputs);
}

Verdict verdict_on(const CompileFailure& failure) {
  return {kWrong, 0, fmt::format("Qualcomm's compiler {}", failure.what())};
}

double seconds_to_simulate(const Graph& graph, const Node& node) {
  constexpr double kPerMultiplyAdd = 2.5e-9;
  constexpr double kPerElement = 4e-7;
  if (!node.cpu_reason.empty()) return 0;
  const Signature signature = graph.signature(node);
  const TensorType& output = signature.outputs[0];
  const auto multiply_adds = static_cast<double>(ops::multiply_adds(node.op, signature));
  const double seconds = kPerMultiplyAdd * multiply_adds + kPerElement * static_cast<double>(output.elements());
  if (multiply_adds == 0 || output.rank() != 4 || node.op.is<ops::MatMul>()) return seconds;

  // A convolution is worked in whole tiles of 32 channels and 8 rows.
  const auto padding = [](int64_t size, double tile) {
    return std::ceil(static_cast<double>(size) / tile) * tile / static_cast<double>(size);
  };
  return seconds * padding(output.shape[1], 32) * padding(output.shape[2], 8);
}

}  // namespace npuc::device
