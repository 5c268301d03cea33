#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "npuc/quantize.h"
#include "npuc/session_options.h"

namespace npuc {

/// The caller's own score of one sample, from the outputs of the two models. It is called in order of samples, on the
/// thread that called validate(), and the report has its mean. NaN leaves the sample out.
using Metric = std::function<double(int64_t sample, const Arrays& float_outputs, const Arrays& quantized_outputs)>;

/// The least SQNR of the outputs whose names match a glob. Of several that match, the last counts.
struct SqnrThreshold {
  std::string glob;
  double db = 0;
};

/// docs/commands.md describes each as a flag.
struct ValidateOptions : ModelOptions {
  Precision precision = Precision::kFp16;  ///< Of the quantized model's float tensors on the NPU.
  std::vector<StateLink> state;

  std::vector<SqnrThreshold> min_sqnr;
  std::vector<std::string> ignore;  ///< Globs over the outputs.

  /// The right class of each prediction, in order of samples. A negative one is skipped.
  std::vector<int64_t> labels;
  std::map<std::string, Metric> metrics;

  int threads = 0;
  ProgressCallback progress;
};

/// One output over all samples. Every figure is finite: SQNR is held to -200 ... 200 dB.
struct OutputScore {
  std::string name;
  double sqnr_db = 0;
  double cosine = 0;
  double max_error = 0;

  /// Shares, from 0 to 1.
  std::optional<double> agreement;       ///< Of an integer output: the elements that are equal.
  std::optional<double> top1_agreement;  ///< Of a classifier.
  std::optional<double> float_accuracy;  ///< With labels, as is the next.
  std::optional<double> accuracy;
};

/// A layer that loses much of what the outputs lose.
struct Blame {
  std::string tensor;                ///< The float model's name for it.
  std::vector<std::string> sources;  ///< Its ONNX nodes.

  /// "range too narrow", "range too wide", "outlier", "coarse weights", "repair", "fp16 overflow", "rounding" or
  /// "other weights"
  std::string cause;
  std::string evidence;
  std::string advice;
};

class Validation {
 public:
  const std::vector<OutputScore>& outputs() const;

  /// Worst first.
  const std::vector<Blame>& blame() const;

  /// The QuantizeOptions::layers that would mend what is blamed.
  const std::vector<LayerScheme>& suggested_layers() const;

  /// The mean of each of ValidateOptions::metrics that scored a sample.
  const std::map<std::string, double>& metrics() const;

  /// A sentence for each threshold that was missed.
  const std::vector<std::string>& misses() const;
  bool passed() const { return misses().empty(); }
  bool has_thresholds() const;  ///< Without one, passed() says nothing.

  const std::vector<std::string>& warnings() const;

  /// What `npuc validate` prints: the verdict and the worst layers, or with `verbose` every layer.
  std::string to_text(bool verbose = false) const;
  std::string to_json() const;

  /// One page, which needs no other file. It also shows the partitions, and each layer's precision.
  std::string to_html() const;

  /// Writes that page whole or not at all. A path that a model or the data was read from is refused.
  void save_html(const std::string& path) const;

 private:
  friend struct ValidationAccess;
  struct State;

  explicit Validation(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// What load_compiled() gives; or an ONNX model that is compiled for `options.target` first: a Q/DQ one, or the float
/// one again.
using QuantizedModel = std::variant<CompiledModel, SourceModel>;

/// Runs both models on the data, which is read once, and finds the layers that quantization broke.
Validation validate(const SourceModel& float_model, const QuantizedModel& quantized, const Data& data,
                    const ValidateOptions& options = {});

}  // namespace npuc
