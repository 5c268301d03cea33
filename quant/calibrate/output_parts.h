#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "quant/calibrate/samples.h"

namespace npuc::calibrate {

// What is judged of a model: each float output; apart, the pieces of one that a Concat joined, such as boxes and
// scores; and for an output of integers, the float tensor that it is computed from.
class OutputParts {
 public:
  OutputParts(const Graph& joined, const Samples& samples);

  size_t size() const { return outputs_.size(); }
  const std::string& output_of(size_t part) const { return outputs_[part]; }
  // Whether the part estimates the noise that near ties in a final Softmax would add. A confident Softmax hides the
  // errors of its scores, and a few samples may all be confident. The estimate steers the search, and is not a measured
  // figure.
  bool is_precaution(size_t part) const { return precautions_.contains(part); }

  // The graph must have the ids of the one that the parts were found in.
  Graph with_judged_outputs(Graph joined) const;

  // For each part, the sum of squares of `expected`; or given `actual`, of their difference. Both are the outputs of
  // one entry of a graph with the judged outputs.
  std::vector<double> energies(size_t entry, const std::vector<Tensor>& expected,
                               const std::vector<Tensor>* actual = nullptr) const;

 private:
  struct Judged {
    size_t port;
    size_t part;                 // Of the whole tensor,
    std::vector<int32_t> parts;  // or else of each element.
    int64_t axis = 0;            // For a precaution, the Softmax's.
  };

  void add_close_calls(const Judged& judged, const Tensor& expected, const Tensor* actual,
                       std::vector<double>& sums) const;

  int64_t sample_count_;
  std::set<size_t> precautions_;
  std::vector<std::string> outputs_;  // By part.
  std::vector<ValueId> added_outputs_;
  std::vector<std::vector<Judged>> by_entry_;
};

}  // namespace npuc::calibrate
