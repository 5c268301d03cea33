#pragma once

#include "frontend/file/model.h"
#include "frontend/import.h"

namespace npuc::frontend {

// The inputs that are not initializers.
std::vector<ValueInfo> real_inputs(const OnnxGraph& graph);

// Gives the model's open dimensions the sizes of --input-shape and --dim, and its inputs the values of --input-value.
class InputShapes {
 public:
  // Fails if an option names nothing in the model, or contradicts it or another option.
  InputShapes(const OnnxGraph& graph, const ImportOptions& options);

  // Nothing if a dimension stays open.
  std::optional<Shape> shape_of(const ValueInfo& info) const;

  // The constant that stands for an input. Nothing if it was given no value, or if a dimension stays open.
  std::optional<Tensor> value_of(const ValueInfo& info) const;
  // A message with the flags that would pin these tensors.
  std::string explain_open(const std::vector<ValueInfo>& infos) const;

 private:
  void take_sizes_from(const ValueInfo& input, const Shape& given);
  int64_t size_of(const Dimension& dimension) const;

  std::map<std::string, Shape> shapes_;
  std::map<std::string, int64_t> dims_;
  std::map<std::string, std::vector<double>> values_;
};

}  // namespace npuc::frontend
