#pragma once

#include <vector>

#include "validate/findings.h"
#include "validate/request.h"

namespace npuc::validation {

// Scores the outputs that are not ignored, a sample at a time. Tensors are in the order of the float model's outputs.
class OutputScores {
 public:
  // Fails on a glob that matches nothing, and on labels that fit no output.
  OutputScores(const Graph& reference, const std::vector<size_t>& ports, const Request& request);

  void add(std::span<const Tensor> expected, std::span<const Tensor> actual);

  // A difference for each scored output.
  std::vector<Difference> compare(std::span<const Tensor> expected, std::span<const Tensor> actual) const;

  // One number for how bad the differences are: the sum of the outputs' noise, each against its mean signal so far.
  double loss(const std::vector<Difference>& differences) const;

  // The least SQNR among the float outputs, or among all if there are none.
  double worst_db(const std::vector<Difference>& differences) const;

  // Fills in the outputs' figures, and what the thresholds came to.
  void report(Findings& findings) const;

 private:
  struct Output {
    size_t port = 0;
    OutputFigures figures;
    bool is_integer = false;

    // The output is read as [outer, classes, inner]. An integer output holds the predictions themselves, and has no
    // classes.
    int64_t classes = 0;
    int64_t inner = 1;
    int64_t predictions = 0;  // In one sample; 0 if it makes none.
    bool is_classifier = false;

    int64_t agreeing = 0;
    int64_t float_right = 0;
    int64_t right = 0;
  };

  static Output describe(const Graph& reference, size_t port, const Request& request);
  static Ints predictions(const Output& output, const Tensor& tensor);
  void apply(const Request::Threshold& threshold);
  bool takes_labels(const Output& output, int64_t samples) const;
  void check_labels(int64_t samples) const;

  std::vector<Output> outputs_;
  std::vector<Output> lacking_;  // Not ignored, and not in the quantized model.
  std::span<const int64_t> labels_;
  int64_t greatest_label_ = -1;
  int64_t samples_ = 0;
};

}  // namespace npuc::validation
