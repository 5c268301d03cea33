#include "api/runtime/internal.h"
#include "core/support/text.h"
#include "npuc/device.h"
#include "serializer/device/device_file.h"

namespace npuc {
namespace {

constexpr double kMostSeconds = 3600;

CompiledModel load_onnx(const std::string& path, const std::optional<Target>& soc, double max_seconds,
                        bool keep_worker = false) {
  OnnxOutline outline = read_outline(path);
  OnnxExecutor::Options settings{
      .is_compiled = outline.is_device_file, .max_seconds = max_seconds, .keeps_worker = keep_worker};
  if (soc || outline.is_device_file) settings.simulated = {soc.value_or(outline.target.value_or(Target()))};

  std::vector<std::string> files;
  remember_paths({path}, files);
  remember_paths(outline.files, files);
  const auto open = [file = files[0], ports = outline.ports, settings](const SessionOptions& options) {
    OnnxExecutor::Options limited = settings;
    limited.max_memory = options.max_memory;
    return std::make_unique<OnnxExecutor>(file, ports, limited);
  };
  Program ports{std::string(settings.simulated ? settings.simulated->target.name : ""), {}, state_of(outline.ports)};
  ports.entries.push_back({{std::move(outline.ports)}});
  return make_foreign_model(std::move(ports), open, std::move(files));
}

}  // namespace

bool is_device_file(const std::string& path) { return holds_device_model(path); }

CompiledModel load_compiled(const std::string& path) {
  return is_device_file(path) ? load_onnx(path, std::nullopt, kMostSeconds) : CompiledModel::load(path);
}

CompiledModel load_unchanged(const std::string& path, const std::string& soc, double max_seconds, bool keep_worker) {
  return load_onnx(path, soc.empty() ? std::nullopt : std::optional(find_soc(soc)), max_seconds, keep_worker);
}

}  // namespace npuc
