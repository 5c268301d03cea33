// Opens a device file on the NPU, through ONNX Runtime's QNN provider.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include <onnxruntime_cxx_api.h>

class QnnSessions {
 public:
  // The paths of the provider's library, libonnxruntime_providers_qnn.so, and of Qualcomm's libQnnHtp.so.
  QnnSessions(const std::filesystem::path& provider, const std::filesystem::path& backend)
      : backend_(backend.string()) {
    env_.DisableTelemetryEvents();
    env_.RegisterExecutionProviderLibrary(kProvider, provider.native());
    for (const Ort::ConstEpDevice& device : env_.GetEpDevices()) {
      if (device.EpName() == std::string(kProvider)) devices_.push_back(device);
    }
    if (devices_.empty()) throw std::runtime_error("the QNN provider found no device");
  }

  Ort::Session open_on_cpu(const std::filesystem::path& model) { return {env_, model.c_str(), Ort::SessionOptions()}; }

  // Models that share one binary load its weights once.
  Ort::Session open_on_npu(const std::filesystem::path& model, bool shares_weights = false) {
    Ort::SessionOptions options;
    if (shares_weights) options.AddConfigEntry("ep.share_ep_contexts", "1");
    const std::unordered_map<std::string, std::string> settings = {{"backend_path", backend_}};
    options.AppendExecutionProvider_V2(env_, devices_, settings);
    return {env_, model.c_str(), options};
  }

 private:
  static constexpr const char* kProvider = "QNNExecutionProvider";

  Ort::Env env_{ORT_LOGGING_LEVEL_WARNING};
  std::string backend_;
  std::vector<Ort::ConstEpDevice> devices_;
};
