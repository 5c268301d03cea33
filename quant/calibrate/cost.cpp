// The NPU's rates are fitted to Qualcomm's cycle estimate for single layers. The CPU's, and that of a trip between the
// two, are rules of thumb.
#include "quant/calibrate/cost.h"

#include <algorithm>
#include <array>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "delegate/partitioner.h"

namespace npuc::calibrate {
namespace {

constexpr double kPerOp = 100;
constexpr double kPerWeightByte = 0.033;
constexpr double kPerMultiplyAdd = 1.0 / 11'000;
constexpr double kPerProductOutput = 0.02;
constexpr double kCpuPerMultiplyAdd = 0.02;
constexpr double kCpuPerElement = 0.5;
constexpr double kPerTrip = 20'000;

double product_cost(const Node& node, const Signature& signature, const Scheme& scheme) {
  const bool has_weight = ops::is_weighted(node.op);
  const bool has_wide_weight = has_weight && scheme.weight_bits == 16;
  const bool is_depthwise = has_weight && ops::groups_of(node.op) > 1 && signature.inputs[1].shape[1] == 1;
  double slowdown = scheme.activation_bits == 16 ? 1.9 : 1;
  if (has_wide_weight) slowdown = is_depthwise ? 19 : 2.6;
  if (scheme.is_float()) slowdown = 6.3;

  const double bytes_each = scheme.is_float() ? 2 : scheme.weight_bits / 8.0;
  const double loading =
      has_weight ? static_cast<double>(signature.inputs[1].elements()) * bytes_each * kPerWeightByte : 0;
  const double computing =
      slowdown * std::max(static_cast<double>(ops::multiply_adds(node.op, signature)) * kPerMultiplyAdd,
                          static_cast<double>(signature.outputs[0].elements()) * kPerProductOutput);
  return std::max(loading, computing) + 0.1 * std::min(loading, computing);  // They overlap, though never fully.
}

double cost_per_element(const Op& op, Rung rung) {
  using Rates = std::array<double, 3>;
  const auto index = static_cast<size_t>(rung);
  if (op.selects_values()) return Rates{0.01, 0.02, 0.02}[index];
  if (op.is<ops::Unary>()) return Rates{0.035, 0.25, 0.3}[index];
  return op.is_elementwise() ? Rates{0.03, 0.08, 0.08}[index] : Rates{0.06, 0.12, 0.28}[index];
}

}  // namespace

double cost_of(const Graph& graph, const Node& node, const Scheme& scheme) {
  if (is_view(node)) return 0;
  const Signature signature = graph.signature(node);
  const auto multiply_adds = static_cast<double>(ops::multiply_adds(node.op, signature));
  const int64_t read = node.op.selects_values() ? 0 : signature.inputs[0].elements();
  const auto elements = static_cast<double>(std::max(read, signature.outputs[0].elements()));
  if (scheme.on_cpu) return 4 * kPerOp + multiply_adds * kCpuPerMultiplyAdd + elements * kCpuPerElement;
  const double overhead = kPerOp * (1 + 0.25 * static_cast<int>(scheme.rung()));
  if (multiply_adds > 0) return overhead + product_cost(node, signature, scheme);
  return overhead + elements * cost_per_element(node.op, scheme.rung());
}

double conversion_cost(int64_t elements, Rung from, Rung to) {
  if (from == to) return 0;
  const auto [narrow, wide] = std::minmax(from, to);
  double each = 0;
  if (narrow == Rung::k8Bits) each = wide == Rung::k16Bits ? 0.013 : 0.07;
  if (narrow == Rung::k16Bits) each = 0.24;
  return (wide == Rung::kFloat32 ? kPerTrip : kPerOp) + each * static_cast<double>(elements);
}

Choices layers_not_worth_a_partition(const Calibration& calibration, const Plan& plan) {
  if (std::ranges::none_of(plan.layers, [](const auto& choice) { return choice.second.on_cpu; })) return {};
  const Graph& graph = calibration.graph();
  const Widths widths = calibration.widths(plan);
  std::vector<Task> tasks(graph.node_count());  // In a compacted graph, the nodes' ids are their positions.
  std::vector<double> costs;
  double whole = 0;
  std::vector<double> multiply_adds;
  double room = 0;  // Half of the multiply-adds stay on the NPU.
  for (const NodeId id : graph.sorted_nodes()) {
    Task& task = tasks[index_of(id)];
    task.device = widths.nodes[index_of(id)].on_cpu ? Device::kCpu : Device::kNpu;
    for (const ValueId input : graph.node(id).inputs) {
      if (const Node* producer = graph.producer(input)) task.after.push_back(index_of(producer->id));
    }
    whole += costs.emplace_back(cost_of(graph, graph.node(id), kCpu));
    multiply_adds.push_back(
        static_cast<double>(ops::multiply_adds(graph.node(id).op, graph.signature(graph.node(id)))));
    room += multiply_adds.back() * (task.device == Device::kCpu ? -0.5 : 0.5);
  }

  constexpr double kSmallShare = 0.1;
  Choices choices;
  for (const Stage& stage : group_into_stages(tasks)) {
    double cost = 0;
    double moved = 0;
    for (const size_t task : stage.tasks) {
      cost += costs[task];
      moved += multiply_adds[task];
    }
    if (stage.device == Device::kCpu || cost > kSmallShare * whole || moved > std::max(room, 0.0)) continue;
    room -= moved;
    for (const size_t task : stage.tasks) {
      if (const std::optional<LayerId> layer = calibration.layers().layer_of(static_cast<NodeId>(task)))
        choices.emplace(*layer, kCpu);
    }
  }
  return choices;
}

}  // namespace npuc::calibrate
