#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "npuc/error.h"

namespace npuc {

/// How to read an ONNX model. compile(), quantize() and validate() all take these.
struct ModelOptions {
  /// An architecture such as "v73", or a SoC such as "SM8650".
  std::string target = "v73";

  /// Whole shapes, by input name.
  std::map<std::string, std::vector<int64_t>> input_shapes;

  /// Values for named dimensions. Several give a graph for each combination.
  std::map<std::string, std::vector<int64_t>> dims;

  /// Tensors that become inputs, and tensors that replace the outputs.
  std::vector<std::string> cut_from;
  std::vector<std::string> cut_to;

  /// A model whose tensors need more bytes is refused before any are allocated. 0 is the machine's memory.
  int64_t max_memory = 0;
  /// Inputs that become constants, with their elements in row-major order. A single number fills the whole input.
  std::map<std::string, std::vector<double>> input_values;
};

/// A parsed ONNX model. It never changes, so copies are cheap and any thread may use one.
class SourceModel {
 public:
  /// External data is read from the model's folder. A `.pt2` is unpickled and exported by PyTorch, in a Python that has
  /// the package npuc.
  static SourceModel load(const std::string& path);

  /// Copies the bytes.
  static SourceModel from_bytes(std::span<const std::byte> bytes);

 private:
  friend struct SourceAccess;
  struct State;

  explicit SourceModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace npuc
