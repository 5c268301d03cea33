#include "npuc/device.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <functional>

#include "api/compiler/check_samples.h"
#include "api/compiler/compilation.h"
#include "api/compiler/outcome.h"
#include "api/data/samples.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "serializer/arrays/array_writer.h"
#include "serializer/onnx/export.h"
#include "validate/device/check.h"
#include "validate/edges.h"

namespace npuc {
namespace {

using State = CompilationAccess::State;

bool uses_npu(const Entry& entry) { return count_contexts(entry.shipped) > 0; }

// The samples that calibrated, converted for the compiled inputs. There are none if the model was cut after that.
std::vector<Sample> calibration_samples(const State& state, size_t entry) {
  const SourceAccess::State::Held* held = find_held(state.source, state.variants[entry]);
  if (held == nullptr) return {};
  std::vector<std::string> ignored;
  const validation::Edges edges(held->graph, program_of(state.model).entries[entry].host.graph, ignored);
  std::vector<Sample> samples = held->samples;
  for (Sample& sample : samples) sample.inputs = edges.stored_inputs(sample.inputs);
  return samples;
}

class DeviceWriter {
 public:
  DeviceWriter(const Compilation& compilation, const DeviceOptions& options)
      : state_(CompilationAccess::state(compilation)),
        options_(options),
        program_(program_of(state_.model)),
        settings_{find_soc(program_.target), state_.finalization_mode},
        result_{.compilation = compilation, .soc = program_.target} {
    state_.pipeline.dump_folder.clear();
    if (!options.data) return;
    SampleReader reader = open_samples(*options.data, interfaces_of(state_.model));
    reader.allow_several_shapes();
    given_ = keep_samples(reader);
    remember_paths(reader.files(), state_.pipeline.files_read);
  }

  DeviceModel write(const std::string& path) && {
    const OutputPaths& also = options_.also;
    OutputFiles::try_out(state_.pipeline.files_read, {path, also.context, also.onnx, also.rest});
    require_one_graph_for_onnx(state_, also);
    require(std::ranges::all_of(program_.entries, uses_npu),
            "no op of the model runs on the NPU of {}, so Qualcomm's compiler has nothing to compile; {} says why",
            program_.target, spelled::command("check"));

    std::vector<DeviceFile> checked;
    for (size_t entry = 0; entry < program_.entries.size(); ++entry) checked.push_back(check(entry));
    const std::vector<Decision> mends = to_decisions(mends_);
    state_.decisions.insert(state_.decisions.end(), mends.begin(), mends.end());
    state_.model = make_compiled_model(program_, state_.pipeline.files_read);
    result_.compilation = CompilationAccess::make(state_);

    OutputFiles files(state_.pipeline.files_read);
    write_outputs(result_.compilation, also, files);
    if (checked.size() == 1) {
      write_device_file(std::move(checked[0]), files, result_.paths.emplace_back(path));
    } else {
      result_.paths = write_shared_device_files(compile_together(), files, path);
      if (!options_.emit_unshared.empty()) write_unshared(std::move(checked), files);
    }
    files.commit();
    return std::move(result_);
  }

 private:
  std::vector<device::Tensors> samples_for(size_t entry) const {
    if (!options_.check) return {};
    std::vector<Sample> samples;
    std::ranges::copy_if(given_, std::back_inserter(samples), [&](const Sample& each) { return each.graph == entry; });
    if (samples.empty()) samples = calibration_samples(state_, entry);
    const LoweredGraph& host = program_.entries[entry].host;
    if (samples.empty()) return seeded_samples(host);
    return choose_samples(host, ports_of(host.graph, program_.state), samples);
  }

  DeviceFile check(size_t entry) {
    Pipeline pipeline(state_.pipeline);
    const auto legalize = [&](Graph graph) {
      Report ignored;
      return pipeline.legalize_again(std::move(graph), ignored);
    };
    device::CheckedFile checked =
        device::check_and_mend(state_.plain[entry], samples_for(entry),
                               {.settings = settings_,
                                .seconds = options_.check_seconds / static_cast<double>(program_.entries.size()),
                                .max_memory = options_.max_memory,
                                .allows_cpu = !state_.is_strict,
                                .legalize = legalize,
                                .speed_up = std::bind_front(&DeviceWriter::speed_up, this),
                                .on_fault = [this](const device::Trial& trial) { write_fault(trial); },
                                .on_wait = [this] { tell_progress(); }});
    if (!checked.mends.empty()) {
      Report told_already;
      state_.plain[entry] = checked.plain;
      program_.entries[entry] = {pipeline.adopt(std::move(checked.plain), told_already).host, std::move(checked.graph)};
      mends_.insert(mends_.end(), checked.mends.begin(), checked.mends.end());
    }
    summarize(checked, entry == 0);
    return std::move(checked.file);
  }

  Graph speed_up(Graph plain, const std::vector<std::string>& left_out, Report& rewrites) const {
    Pipeline pipeline(state_.pipeline);
    pipeline.options().verify = false;
    std::ranges::copy(left_out, std::back_inserter(pipeline.options().disabled_passes));
    Graph shipped = pipeline.speed_up(std::move(plain), rewrites);
    const std::vector<std::string> passes = speed_passes();
    std::erase_if(rewrites, [&](const Remark& remark) { return std::ranges::count(passes, remark.topic) == 0; });
    return shipped;
  }

  void summarize(const device::CheckedFile& checked, bool is_first) {
    result_.contexts += checked.file.context_count();
    std::ranges::copy(checked.file.cpu_nodes(), std::back_inserter(result_.cpu_nodes));
    result_.samples += checked.samples;
    result_.repeated_ops += checked.repeated_ops;
    std::ranges::copy(checked.unchecked, std::back_inserter(result_.unchecked));
    result_.sqnr_db =
        is_first ? checked.sqnr_db : std::min(result_.sqnr_db, checked.sqnr_db);  // No figure if any graph has none.
  }

  // The simulator cannot load a binary that graphs share, so each has been checked in a file of its own.
  std::vector<DeviceFile> compile_together() const {
    std::vector<Graph> graphs;
    graphs.reserve(program_.entries.size());
    for (const Entry& entry : program_.entries) graphs.push_back(entry.shipped);
    OnnxRuntime runtime(OnnxRuntime::Provider::kQualcomm, options_.max_memory, [this] { tell_progress(); });
    try {
      return compile_with_shared_weights(graphs, settings_, runtime);
    } catch (const WorkerFailure& failure) {
      fail("each graph compiles alone, but with shared weights Qualcomm's compiler {}", failure.what());
    }
  }

  void write_unshared(std::vector<DeviceFile> checked, OutputFiles& files) const {
    const std::filesystem::path folder = options_.emit_unshared;
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail("cannot make the folder {}: {}", quote(folder.string()), error.message());
    for (size_t i = 0; i < checked.size(); ++i)
      write_device_file(std::move(checked[i]), files, folder / std::filesystem::path(result_.paths[i]).filename());
  }

  // Commits its own files, since a fault's files matter most when no device file is written.
  void write_fault(const device::Trial& trial) {
    if (options_.emit_fault.empty()) return;
    std::error_code error;
    std::filesystem::create_directories(options_.emit_fault, error);
    if (error) fail("cannot make the folder {}: {}", quote(options_.emit_fault), error.message());
    const std::string stem = fmt::format("{}/fault-{}", options_.emit_fault, ++faults_);
    OutputFiles files(state_.pipeline.files_read);
    export_onnx(trial.graph, files, stem + ".onnx");
    if (!trial.samples.empty()) {
      ArrayWriter inputs(files.open(stem + ".npz"));
      for (const device::Tensors& sample : trial.samples) {
        for (size_t port = 0; port < sample.size(); ++port)
          inputs.append(trial.graph.inputs()[port].name, {sample[port].type.stored(), sample[port].data});
      }
      inputs.finish(trial.samples.size() == 1 ? Stacking::kSingle : Stacking::kNewAxis);
    }
    files.commit();
  }

  void tell_progress() const {
    const auto passed = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - began_);
    if (options_.progress) options_.progress(passed.count(), 0);
  }

  State state_;
  const DeviceOptions& options_;
  Program program_;
  HtpSettings settings_;
  DeviceModel result_;
  std::vector<Sample> given_;
  Report mends_;
  int faults_ = 0;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace

void require_device_tools(const std::string& target) {
  find_soc(target);
  const OnnxRuntime started(OnnxRuntime::Provider::kQualcomm);
}

DeviceModel save_for_device(const Compilation& compilation, const std::string& path, const DeviceOptions& options) {
  std::error_code error;
  if (path.empty() || std::filesystem::is_directory(path, error))
    fail_usage("a device file needs the path of a file to write, not {}", quote(path));
  if (!std::isfinite(options.check_seconds) || options.check_seconds <= 0)
    fail_usage("{} takes a number of seconds above 0, not {}", spelled::option("check_seconds"), options.check_seconds);
  return DeviceWriter(compilation, options).write(path);
}

}  // namespace npuc
