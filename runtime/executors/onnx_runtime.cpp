#include "runtime/executors/onnx_runtime.h"

#include <algorithm>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "core/support/memory_limit.h"
#include "core/support/text.h"

namespace npuc {

struct OnnxRuntime::Message {
  nlohmann::json fields;
};

namespace {

using Settings = std::map<std::string, std::string>;

constexpr double kSecondsToStart = 60;

Settings provider_settings(const HtpSettings& settings) {
  // A device file that another tool made may name no SoC.
  if (!settings.target.is_soc()) return {{"enable_htp_fp16_precision", "1"}};
  return {
      {"soc_model", std::to_string(settings.target.soc_model)},
      // Without it, a device refuses the architecture that the file records.
      {"htp_arch", std::to_string(settings.target.arch)},
      {"vtcm_mb", std::to_string(settings.target.vtcm_mb)},
      {"htp_graph_finalization_optimization_mode", std::to_string(settings.finalization_mode)},
      {"enable_htp_fp16_precision", "1"},
      {"offload_graph_io_quantization", "0"},
      {"enable_block_quant_weight_optimization", settings.integer_blocks ? "1" : "0"},
  };
}

Settings without_fallback() { return {{"session.disable_cpu_ep_fallback", "1"}}; }

struct IdleWorker {
  std::mutex mutex;
  std::unique_ptr<OnnxRuntime> runtime;
  int64_t max_memory = 0;
};

IdleWorker& idle_worker(bool simulates) {
  static IdleWorker plain;
  static IdleWorker qualcomm;
  return simulates ? qualcomm : plain;
}

}  // namespace

OnnxRuntime::OnnxRuntime(Provider provider, int64_t max_memory, std::function<void()> on_wait)
    : process_(max_memory > 0 ? max_memory : MemoryLimit(0).bytes() / 2, std::move(on_wait)) {
  try {
    version_ = ask({{{"do", "start"}, {"qnn", provider == Provider::kQualcomm}}}, kSecondsToStart).fields["version"];
  } catch (const WorkerFailure& failure) {
    fail("ONNX Runtime does not start in {}: it {}", quote(worker_python()), failure.what());
  }
}

OnnxRuntime::Message OnnxRuntime::ask(Message request, double seconds, std::span<const Tensor> tensors) {
  require(is_usable_, "internal error: a worker that has failed was asked again");
  is_usable_ = false;  // Until the whole reply is read.
  request.fields["seconds"] = seconds;
  const std::string line = request.fields.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
  process_.allow(seconds);
  process_.send(std::as_bytes(std::span(line)));
  for (const Tensor& tensor : tensors) process_.send(tensor.data.bytes());
  nlohmann::json reply = nlohmann::json::parse(process_.receive_line());
  is_usable_ = !reply.contains("outputs");
  seconds_spent_ += reply["seconds"].get<double>();

  if (reply.contains("missing")) {
    fail("{} has no {}; install npuc with its extra: pip install 'npuc[qnn]'", quote(worker_python()),
         reply["missing"].get<std::string>());
  }
  if (reply.contains("no_room")) fail("cannot write in {}: {}", quote(folder()), reply["no_room"].get<std::string>());
  if (reply.contains("refusal"))
    throw WorkerFailure(WorkerFailure::Kind::kRefused, "refused it: " + printable(reply["refusal"].get<std::string>()));
  return {std::move(reply)};
}

void OnnxRuntime::compile(const std::string& stem, const HtpSettings& settings, double seconds, Sharing sharing) {
  const std::string output = stem + "_ctx.onnx";
  const std::string binary = stem + "_ctx_qnn.bin";
  for (const std::string& old : {output, binary}) std::filesystem::remove(folder() + "/" + old);
  Settings config = without_fallback();
  config.insert({{"ep.context_enable", "1"}, {"ep.context_embed_mode", "0"}, {"ep.context_file_path", output}});
  if (sharing != Sharing::kNone) config["ep.share_ep_contexts"] = "1";
  if (sharing == Sharing::kLast) config["ep.stop_share_ep_contexts"] = "1";
  ask({{{"do", "compile"},
        {"model", stem + ".onnx"},
        {"binary", binary},
        {"config", config},
        {"provider", provider_settings(settings)}}},
      seconds);
  if (!std::filesystem::exists(folder() + "/" + output))
    throw WorkerFailure(WorkerFailure::Kind::kRefused, "put nothing on the NPU");
}

std::optional<CycleEstimate> OnnxRuntime::estimate(const std::string& model, const HtpSettings& settings,
                                                   double seconds) {
  Settings provider = provider_settings(settings);
  provider.insert({{"profiling_level", "basic"}, {"profiling_file_path", "profile.csv"}});
  const nlohmann::json reply =
      ask({{{"do", "estimate"}, {"model", model}, {"config", without_fallback()}, {"provider", provider}}}, seconds)
          .fields;
  if (!reply.contains("cycles")) return std::nullopt;
  return CycleEstimate{reply["cycles"], reply.value("spilled_bytes", int64_t{0}),
                       reply.value("uncosted_ops", int64_t{0})};
}

void OnnxRuntime::open(const std::string& model, const std::optional<HtpSettings>& settings, bool is_compiled,
                       double seconds) {
  ask({{{"do", "open"},
        {"model", model},
        {"config", settings && !is_compiled ? without_fallback() : Settings()},
        {"provider", settings ? provider_settings(*settings) : Settings()}}},
      seconds);
}

std::vector<Tensor> OnnxRuntime::run(const Graph& ports, std::span<const Tensor> inputs, double seconds) {
  nlohmann::json request = {{"do", "run"}, {"inputs", nlohmann::json::array()}};
  for (size_t i = 0; i < inputs.size(); ++i)
    request["inputs"].push_back({ports.inputs()[i].name, name_of(inputs[i].type.dtype), inputs[i].type.shape});
  for (const Port& port : ports.outputs()) request["outputs"].push_back(port.name);
  const nlohmann::json given = ask({std::move(request)}, seconds, inputs).fields["outputs"];

  std::vector<Tensor> outputs;
  for (const Port& port : ports.outputs()) {
    const TensorType& type = ports.type(port.value);
    const nlohmann::json& found = given[outputs.size()];
    if (found[0] != name_of(type.dtype) || found[1].get<Shape>() != type.shape) {
      throw WorkerFailure(WorkerFailure::Kind::kCrashed, fmt::format("gave {} for {}, which is {}", found.dump(),
                                                                     quote(port.name), to_string(type.stored())));
    }
    MutableBuffer data(type.bytes());
    process_.receive({data.data(), data.size()});
    const auto is_no_bool = [](std::byte value) { return value > std::byte{1}; };
    if (type.dtype == DataType::kBool && std::any_of(data.data(), data.data() + data.size(), is_no_bool))
      throw WorkerFailure(WorkerFailure::Kind::kCrashed,
                          fmt::format("gave more than 1 in the bool {}", quote(port.name)));
    outputs.push_back({type, std::move(data).freeze()});
  }
  is_usable_ = true;
  return outputs;
}

std::vector<Tensor> OnnxRuntime::run(const std::map<std::string, Tensor>& inputs,
                                     const std::vector<std::string>& outputs, double seconds) {
  nlohmann::json request = {{"do", "run"}, {"inputs", nlohmann::json::array()}, {"outputs", outputs}};
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : inputs) {
    request["inputs"].push_back({name, name_of(tensor.type.dtype), tensor.type.shape});
    tensors.push_back(tensor);
  }
  const nlohmann::json given = ask({std::move(request)}, seconds, tensors).fields["outputs"];

  std::vector<Tensor> results;
  const std::span<const std::string_view> names = enum_names(DataType{});
  for (const nlohmann::json& found : given) {
    const auto name = std::ranges::find(names, found[0].get<std::string>());
    require(name != names.end(), "the output {} is not an array of numbers", quote(outputs[results.size()]));
    const TensorType type{static_cast<DataType>(name - names.begin()), found[1].get<Shape>()};
    MutableBuffer data(type.bytes());
    process_.receive({data.data(), data.size()});
    results.push_back({type, std::move(data).freeze()});
  }
  is_usable_ = true;
  return results;
}

OnnxExecutor::OnnxExecutor(std::string path, Graph ports, const Options& options)
    : path_(std::filesystem::absolute(path)), ports_(std::move(ports)), options_(options) {
  try {
    open();
  } catch (const WorkerFailure& failure) {
    leave_worker();
    const char* const who = options.simulated ? "Qualcomm's provider" : "ONNX Runtime";
    throw WorkerFailure(failure.kind(), fmt::format("cannot load {}: {} {}", quote(path), who, failure.what()));
  }
}

OnnxExecutor::~OnnxExecutor() { leave_worker(); }

void OnnxExecutor::leave_worker() {
  if (!options_.keeps_worker || !runtime_ || !runtime_->is_usable()) return;
  IdleWorker& idle = idle_worker(options_.simulated.has_value());
  const std::lock_guard lock(idle.mutex);
  idle.runtime = std::move(runtime_);
  idle.max_memory = options_.max_memory;
}

void OnnxExecutor::open() const {
  using enum OnnxRuntime::Provider;
  std::unique_ptr<OnnxRuntime> kept;
  if (options_.keeps_worker) {
    IdleWorker& idle = idle_worker(options_.simulated.has_value());
    const std::lock_guard lock(idle.mutex);
    if (idle.max_memory == options_.max_memory) kept = std::move(idle.runtime);
  }
  runtime_ = kept ? std::move(kept)
                  : std::make_unique<OnnxRuntime>(options_.simulated ? kQualcomm : kCpu, options_.max_memory);
  runtime_->open(path_, options_.simulated, options_.is_compiled, options_.max_seconds);
}

std::vector<Tensor> OnnxExecutor::run(std::span<const Tensor> inputs) const {
  const std::lock_guard lock(mutex_);
  try {
    if (!runtime_->is_usable()) open();  // After a crash, or Ctrl-C.
    return runtime_->run(ports_, inputs, options_.max_seconds);
  } catch (const WorkerFailure& failure) {
    const char* const who = options_.simulated ? "Qualcomm's simulator" : "ONNX Runtime";
    throw WorkerFailure(failure.kind(), fmt::format("{} {}", who, failure.what()));
  }
}

}  // namespace npuc
