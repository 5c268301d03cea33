#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/interpreter/interpreter.h"

namespace npuc::validation {

// A tensor of the user's float model. The lowered graph may hold it several times, in several layouts.
struct FloatTensor {
  struct Holder {
    ValueId value;
    Origin origin;
  };

  std::string name;
  std::vector<Holder> holders;  // The others are computed from the first.

  ValueId value() const { return holders[0].value; }
  const Origin& origin() const { return holders[0].origin; }
};

// Every value of one run, by id.
using Activations = std::vector<Tensor>;

// The reference: the float model as it was imported, with no rewrite but the Transposes that let it run.
class FloatModel {
 public:
  FloatModel(Graph imported, SessionOptions options);
  FloatModel(const FloatModel&) = delete;
  FloatModel& operator=(const FloatModel&) = delete;

  const Graph& graph() const { return lowered_.graph; }
  const std::vector<NodeId>& nodes() const { return nodes_; }

  // In the order in which they are computed. Constants are left out.
  const std::vector<FloatTensor>& tensors() const { return tensors_; }
  const FloatTensor* find(const std::string& name) const;

  // The output of the Relu or Clip that is this tensor's only reader, or null.
  const FloatTensor* after_clamp(const FloatTensor& tensor) const;

  Activations run(std::span<const Tensor> inputs) const;
  std::vector<Tensor> outputs(const Activations& activations) const;

  // The tensor's real values, in the layout and shape that a value of another graph has.
  Tensor read(const Activations& activations, const FloatTensor& tensor, const Origin& layout,
              const TensorType& type) const;

  // The outputs that the run would have had with these values in the tensor. Only what depends on it is run again.
  std::vector<Tensor> outputs_with(Activations activations, const FloatTensor& tensor, const Tensor& values,
                                   const Origin& layout) const;

 private:
  LoweredGraph lowered_;
  Interpreter interpreter_;
  std::vector<NodeId> nodes_;
  std::vector<FloatTensor> tensors_;
  std::unordered_map<std::string, size_t> by_name_;
};

}  // namespace npuc::validation
