#pragma once

#include <random>
#include <string>
#include <vector>

#include "core/ir/program.h"

namespace npuc::compatibility {

// Builds a graph in which every op's results are outputs, named after the op.
class Sampler {
 public:
  explicit Sampler(std::string name = "main") { graph_.name = std::move(name); }

  ValueId input(const std::string& name, const Shape& shape, DataType dtype = DataType::kFloat32);
  ValueId constant(const Tensor& tensor) { return graph_.add_constant(tensor); }
  ValueId random(const TensorType& type) { return constant(random_tensor(type)); }
  ValueId random(const Shape& shape) { return random({DataType::kFloat32, shape}); }
  ValueId indices(const Shape& shape, const Ints& values) { return constant(Tensor::of(shape, values)); }

  // Gives the first result.
  ValueId show(const Op& op, std::vector<ValueId> inputs, const std::optional<Encoding>& encoding = {});

  // The ops from here on are in a partition for the CPU.
  void move_to_cpu() { partitions_.push_back({Device::kCpu}); }

  const Graph& graph() const { return graph_; }
  const std::vector<Tensor>& input_values() const { return input_values_; }
  LoweredGraph lowered() const;

 private:
  // Floats from -2 to 2, small integers, or stored values over their whole range.
  Tensor random_tensor(const TensorType& type);

  Graph graph_;
  std::vector<Partition> partitions_ = {{Device::kNpu}};
  std::vector<Tensor> input_values_;
  std::mt19937 random_;
};

// A context with a graph for each sampler.
struct Sample {
  std::string name;
  std::vector<Sampler> graphs;
};

std::vector<Sample> samples_of_version1();

}  // namespace npuc::compatibility
