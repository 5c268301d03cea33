#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/ir/graph.h"
#include "core/ir/report.h"
#include "core/support/output_files.h"

namespace npuc {

struct ImportOptions {
  std::map<std::string, Shape> input_shapes;
  std::map<std::string, int64_t> dims;
  std::vector<std::string> from;  // Tensors that become inputs. The model's inputs that are still needed stay.
  std::vector<std::string> to;    // Tensors that replace the model's outputs.
  int64_t max_memory = 0;
  std::map<std::string, std::vector<double>> input_values;  // Inputs that become constants.
};

namespace frontend {
struct Model;
struct ValueInfo;
}  // namespace frontend

// An ONNX model, parsed once and imported as often as needed. All imports share the bytes of its weights.
class OnnxModel {
 public:
  static OnnxModel load(const std::string& path);

  // A model from memory cannot have external data.
  static OnnxModel parse(Buffer bytes);

  // Imports node for node: QuantizeLinear and DequantizeLinear become Converts, and only constants and shape arithmetic
  // are folded. Refuses a tensor that is larger than max_memory allows.
  Graph import(const ImportOptions& options, Report& report) const;

  // The options without values for inputs that this model lacks. A model that was made from another under these options
  // no longer has the inputs that they fixed.
  ImportOptions without_spent_values(ImportOptions options) const;
  // The tensor names of the main graph, whether or not an import keeps them.
  std::vector<std::string> tensor_names() const;

  // As the file declares them.
  std::vector<frontend::ValueInfo> inputs() const;

  // The model and its external data.
  std::vector<std::string> files() const;

  // Writes the model as it was read.
  void write(OutputFiles& files, const std::string& path) const;

  // Writes, as ONNX, the nodes that `from` and `to` cut off.
  void write_rest(const ImportOptions& options, OutputFiles& files, const std::string& path) const;

 private:
  explicit OnnxModel(std::shared_ptr<const frontend::Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const frontend::Model> model_;
};

}  // namespace npuc
