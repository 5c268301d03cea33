#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "npuc/compile.h"
#include "npuc/data.h"

namespace npuc {

/// A scheme for the nodes whose names match a glob. Of several that match, the last counts.
struct LayerScheme {
  std::string glob;
  std::string scheme;  ///< Also "fp16" and "cpu".
};

/// docs/commands.md describes each as a flag.
struct QuantizeOptions : ModelOptions {
  /// "auto", "8a8w", "16a8w", "16a16w", "8a4w", "16a4w" or "16a4w-block"
  std::string scheme = "auto";

  /// "mse", "minmax" or "percentile"
  std::string ranges = "mse";
  double percentile = 99.99;

  /// "gptq" or "nearest"
  std::string rounding = "gptq";
  bool bias_correction = true;
  int block_size = 32;

  std::vector<LayerScheme> layers;
  std::optional<double> target_sqnr;
  std::vector<StateLink> state;

  /// The path of an AIMET encodings file, which is honoured exactly.
  std::string encodings;

  int threads = 0;
  ProgressCallback progress;
  bool verify = false;
  std::vector<std::string> disabled_passes;
  std::string dump_ir;
  bool find_state = true;

  /// Gets the number of trial runs that the search for precisions has made, and 0.
  ProgressCallback trial_progress;
};

/// Where Quantization::save() writes. An empty path is skipped.
struct QuantizedPaths {
  std::string onnx;

  /// AIMET's JSON. The float model that it fits goes beside it, with ".onnx" added to the name.
  std::string encodings;
  std::string encodings_version = "2.0.0";  ///< Or "1.0.0" or "0.6.1".
};

class Quantization {
 public:
  /// The Q/DQ model, to compile or validate. Its shapes are fixed and its cuts are made. A compilation of it
  /// refuses to overwrite the files that were read for it, and its OutputPaths::rest is cut from the float model.
  SourceModel model() const;

  const std::vector<Decision>& decisions() const;

  /// The worst output's SQNR, if there were samples. For "auto" it is on those that were held out.
  std::optional<double> sqnr_db() const;
  std::optional<double> target_sqnr() const;

  /// False only if a target_sqnr was given and missed.
  bool meets_target() const;

  /// The layers that the search widened.
  const std::vector<LayerScheme>& widened() const;

  /// What `npuc quantize` prints: a summary, or with `verbose` every decision.
  std::string to_text(bool verbose = false) const;
  std::string to_json() const;

  /// Writes every file before it replaces any. A path that the model, the data or the encodings were read from is
  /// refused.
  void save(const QuantizedPaths& paths) const;

 private:
  friend Quantization quantize(const SourceModel& source, const std::optional<Data>& calibration,
                               const QuantizeOptions& options);
  struct State;

  explicit Quantization(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// The data is read a few times over. It may be left out if `options.encodings` covers every activation.
Quantization quantize(const SourceModel& source, const std::optional<Data>& calibration,
                      const QuantizeOptions& options = {});

}  // namespace npuc
