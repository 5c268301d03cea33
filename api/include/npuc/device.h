#pragma once

#include <optional>
#include <string>
#include <vector>

#include "npuc/compile.h"

// Qualcomm's compiler and simulator run in a Python that has the onnxruntime-qnn wheel: the one that the environment
// variable NPUC_PYTHON names, or else python3.
namespace npuc {

struct DeviceOptions {
  /// What the file is checked on, as Session::run() takes it. Without it: a few of the calibration samples, or else
  /// seeded input inside each input's range.
  std::optional<Data> data;
  bool check = true;

  /// The processor time for simulating what shows no fault. Tracing a fault may take four times as much again.
  double check_seconds = 300;

  /// A folder, which gets the ops of each fault as fault-N.onnx, and their inputs as fault-N.npz.
  std::string emit_fault;

  /// More files to write from the mended compilation, together with the device file or not at all.
  OutputPaths also;

  /// Bytes for Qualcomm's compiler and simulator. 0 is half of the machine's memory.
  int64_t max_memory = 0;

  /// Gets the seconds that have passed, and 0.
  ProgressCallback progress;

  /// The simulator cannot load a binary that several graphs share. This folder then gets each graph as a device file
  /// of its own, under the same name, as it was checked.
  std::string emit_unshared;
};

/// A device file that was written, and what the check found.
struct DeviceModel {
  Compilation compilation;  ///< What the file holds. Its decisions of the kind "mend" are the check's.

  /// A file for each set of input shapes. Several files share one binary, which lies beside them.
  std::vector<std::string> paths;
  std::string soc;
  int64_t contexts = 0;                ///< The number of HTP contexts: one for each NPU partition.
  std::vector<std::string> cpu_nodes;  ///< The nodes that the device's CPU runs.

  int64_t samples = 0;                 ///< How many were simulated; 0 with no check.
  std::optional<double> sqnr_db;       ///< Of the worst output against the host, if the file was simulated whole.
  int64_t repeated_ops = 0;            ///< Ops that were not simulated, because ops like them were.
  std::vector<std::string> unchecked;  ///< The source model's nodes that the time did not cover.

  std::string to_text() const;
  std::string to_json() const;
};

/// Has Qualcomm's compiler write the EPContext model for the SoC that was the target, proves it in Qualcomm's
/// simulator, and mends what that gets wrong. If a fault is left, it fails and writes nothing.
DeviceModel save_for_device(const Compilation& compilation, const std::string& path, const DeviceOptions& options = {});

/// Fails as save_for_device() would if the target is no SoC or the wheel is missing. Call it before long work.
void require_device_tools(const std::string& target);

/// A file that cannot be read gives false, and no error.
bool is_device_file(const std::string& path);

/// Loads a .npuc file; or a device file, which a Session and validate() run in Qualcomm's simulator.
CompiledModel load_compiled(const std::string& path);

/// An ONNX file of fixed shapes as it is, with none of npuc's rewrites, to compare with. A Session runs it in ONNX
/// Runtime; or, if a SoC is named, wholly in Qualcomm's simulator. Loading, and each run, may take `max_seconds`.
/// With `keep_worker`, ONNX Runtime's process outlives the Session and serves the next one that is loaded so.
CompiledModel load_unchanged(const std::string& path, const std::string& soc = "", double max_seconds = 3600,
                             bool keep_worker = false);

}  // namespace npuc
