#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ir/program.h"
#include "core/support/output_files.h"
#include "frontend/file/model.h"
#include "runtime/executors/onnx_runtime.h"

// The device file: an ONNX model with an EPContext node for each NPU partition, and the CPU's nodes between them.
namespace npuc {

struct DeviceFile {
  frontend::Model model;
  std::vector<std::pair<size_t, Buffer>> binaries;  // Compiled HTP contexts, each with the position of its node.

  int64_t context_count() const;
  std::vector<std::string> cpu_nodes() const;
};

// Qualcomm's compiler refused a partition, crashed on it, or did not end.
class CompileFailure : public WorkerFailure {
 public:
  CompileFailure(const WorkerFailure& failure, std::vector<NodeId> nodes)
      : WorkerFailure(failure), nodes_(std::move(nodes)) {}

  const std::vector<NodeId>& nodes() const { return nodes_; }

 private:
  std::vector<NodeId> nodes_;
};

// As find_target(), but refuses an architecture, and names its SoCs.
const Target& find_soc(std::string_view name);

// The EPContext nodes that its device file will have.
int64_t count_contexts(const Graph& shipped);

// The graph's partitions, each on the device that it has in the device file.
std::vector<Partition> device_partitions(const Graph& graph);

// The time limit for compiling: about ten times what Qualcomm's compiler takes when all is well.
double seconds_to_compile(const Graph& graph);

// Compiles each NPU partition alone, with no fallback, so that the device runs each node where npuc placed it. The
// graph has been placed and named.
DeviceFile compile_for_device(const Graph& shipped, const HtpSettings& settings, OnnxRuntime& runtime);

// The same for several graphs, which get one binary, with one copy of the weights.
std::vector<DeviceFile> compile_with_shared_weights(std::span<const Graph> graphs, const HtpSettings& settings,
                                                    OnnxRuntime& runtime);

// The binaries go inside the model; or, if they would make it larger than `limit`, to "<path>.N.bin".
void write_device_file(DeviceFile file, OutputFiles& files, const std::string& path, size_t limit = size_t{2000} << 20);

// Writes the first model to `path`, the others to "<stem>.1.onnx" and so on, and the binary to "<path>.bin". Gives the
// models' paths.
std::vector<std::string> write_shared_device_files(std::vector<DeviceFile> shared, OutputFiles& files,
                                                   const std::string& path);

// What running an ONNX file needs to know of it.
struct OnnxOutline {
  Graph ports;  // Only the inputs, outputs and metadata. The outputs are placeholder constants.
  bool is_device_file = false;
  std::optional<Target> target;
  std::vector<std::string> files;  // The ONNX file and those that it refers to.
};

OnnxOutline read_outline(const std::string& path);

// Whether the path is a device file. False if it cannot be read, or is no ONNX model.
bool holds_device_model(const std::string& path);

}  // namespace npuc
