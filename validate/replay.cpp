#include "validate/replay.h"

#include <algorithm>
#include <map>
#include <random>
#include <unordered_map>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "quant/encodings.h"
#include "validate/metrics.h"

namespace npuc::validation {
namespace {

bool only_changes_storage(const Node& node) { return node.op.is<ops::Convert>() || node.op.is<ops::Reinterpret>(); }

Tensor dithered(const Tensor& constant) {
  const Encoding& encoding = *constant.type.encoding;
  std::vector<float> values = constant.to_floats();
  std::mt19937 random;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const float steps = static_cast<float>(random()) * 0x1p-32F - 0.5F;
    values[i] += steps * encoding.scale[encoding.scale_index(constant.type.shape, i)];
  }
  return Tensor::of(constant.type.shape, values);
}

}  // namespace

Replay::Replay(const LoweredGraph& lowered, const SessionOptions& options)
    : graph_(lowered.graph),
      nodes_(graph_.sorted_nodes()),
      storages_(graph_.value_count()),
      in_half_(graph_.node_count()),
      twins_(graph_.node_count()) {
  for (const Partition& partition : lowered.partitions) {
    for (const PlacedNode& placed : partition.nodes) {
      in_half_[index_of(placed.id)] = options.precision == Precision::kFp16 && partition.device == Device::kNpu &&
                                      !graph_.node(placed.id).op.is<ops::Convert>();
    }
  }
  for (size_t index = 0; index < storages_.size(); ++index) {
    const auto value = static_cast<ValueId>(index);
    const Node* producer = graph_.producer(value);
    const bool meets_half =
        (producer != nullptr && in_half_[index_of(producer->id)]) ||
        std::ranges::any_of(graph_.uses(value), [&](Use use) { return in_half_[index_of(use.node)]; });
    storages_[index] = {graph_.encoding(value), meets_half && graph_.type(value).dtype == DataType::kFloat32};
  }
  twin_ = make_twin();
  SessionOptions exact = options;
  exact.precision = Precision::kFp32;
  exact.max_memory = std::numeric_limits<int64_t>::max();  // The twin is never run as a whole.
  interpreter_.emplace(twin_, exact, Interpreter::PrepareFor::kObserving);
}

// Builds the twin: a graph with the float form of each node. Its nodes are not connected: each reads inputs of its own.
LoweredGraph Replay::make_twin() {
  LoweredGraph twin{{}, {Partition{}}};
  std::map<std::pair<ValueId, bool>, ValueId> constants;
  for (const NodeId id : nodes_) {
    const Node& node = graph_.node(id);
    if (only_changes_storage(node)) continue;
    const bool in_half = in_half_[index_of(id)];
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      const Tensor* constant = graph_.constant(input);
      if (constant == nullptr) {
        inputs.push_back(twin.graph.add_input(std::to_string(twin.graph.value_count()), graph_.type(input).real()));
        continue;
      }
      const auto [known, is_new] = constants.try_emplace({input, in_half});
      if (is_new) {
        known->second = twin.graph.add_constant(constant->type.encoding ? as_float32(*constant)
                                                                        : Storage{.is_half = in_half}.hold(*constant));
      }
      inputs.push_back(known->second);
    }
    twins_[index_of(id)] = twin.graph.add_node(node.op, std::move(inputs), node.sources).id;
    twin.partitions[0].nodes.push_back({*twins_[index_of(id)], {}});
  }
  return twin;
}

bool Replay::is_passed_on(ValueId value) const {
  const Node* node = graph_.producer(value);
  if (node == nullptr) return false;
  if (node->op.is<ops::Reinterpret>()) return true;
  if (!node->op.selects_values() && !node->op.is<ops::Clamp>() && !node->op.is<ops::Convert>()) return false;
  return std::all_of(node->inputs.begin(), node->inputs.begin() + quant::selected_inputs(*node),
                     [&](ValueId input) { return storage(input) == storage(value); });
}

std::vector<Tensor> Replay::compute(const Node& node, std::span<const Tensor> operands) const {
  if (node.op.is<ops::Convert>()) return {as_float32(operands[0])};
  if (!node.op.is<ops::Reinterpret>()) return interpreter_->run_node(*twins_[index_of(node.id)], operands);
  const TensorType& type = graph_.type(node.output());
  const Tensor result{type, converted(operands[0], graph_.type(node.input())).data};
  return {type.encoding ? as_float32(result) : result};
}

void Replay::run(std::span<const ValueId> inputs, std::span<const NodeId> nodes, const Source& source,
                 const Visitor& visit) const {
  std::unordered_map<ValueId, std::pair<Tensor, size_t>> live;  // With the number of reads that are left.
  const auto finish = [&](ValueId value, const Tensor& exact, std::span<const Tensor> operands) {
    Tensor seen = visit({value, exact, rounds(value) ? storage(value).hold(exact) : exact, operands});
    if (!graph_.uses(value).empty()) live[value] = {std::move(seen), graph_.uses(value).size()};
  };
  const auto operand = [&](const Node& node, size_t slot) -> Tensor {
    const ValueId value = node.input(slot);
    if (const Tensor* constant = graph_.constant(value)) {
      const std::optional<NodeId> twin = twins_[index_of(node.id)];
      return twin ? *twin_.graph.constant(twin_.graph.node(*twin).input(slot)) : *constant;
    }
    const auto found = live.find(value);
    if (found == live.end()) return source(value);
    Tensor tensor = found->second.first;
    if (--found->second.second == 0) live.erase(found);
    return tensor;
  };

  for (const ValueId input : inputs) finish(input, source(input), {});
  for (const NodeId id : nodes) {
    const Node& node = graph_.node(id);
    std::vector<Tensor> operands;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) operands.push_back(operand(node, slot));
    const std::vector<Tensor> results = compute(node, operands);
    for (size_t i = 0; i < results.size(); ++i) finish(node.output(i), results[i], operands);
  }
}

void Replay::run_all(const Source& source, const Visitor& visit) const {
  std::vector<ValueId> inputs;
  for (const Port& port : graph_.inputs()) inputs.push_back(port.value);
  run(inputs, nodes_, source, visit);
}

double Replay::rounding_noise(const Step& step) const {
  double noise = 0;
  for (size_t slot = 0; slot < step.operands.size(); ++slot) noise += rounding_noise(step, slot);
  return noise;
}

double Replay::rounding_noise(const Step& step, size_t slot) const {
  const Node& node = *graph_.producer(step.value);
  const Tensor* constant = graph_.constant(node.input(slot));
  if (constant == nullptr || !constant->type.encoding || only_changes_storage(node)) return 0;
  std::vector<Tensor> operands(step.operands.begin(), step.operands.end());
  operands[slot] = dithered(*constant);
  const Tensor shaken =
      as_float32(compute(node, operands)[std::ranges::find(node.outputs, step.value) - node.outputs.begin()]);
  return Difference::between(as_float32(step.exact).values<float>(), shaken.values<float>()).noise;
}

}  // namespace npuc::validation
