#include "api/pipeline/advice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

void warn(Report& report, std::string topic, Sources sources, std::string message) {
  Remark remark{Remark::Kind::kWarning, std::move(topic), std::move(sources), std::move(message)};
  if (report.empty() || report.back() != remark) report.push_back(std::move(remark));
}

void append_source(Sources& sources, const Node& node) {
  if (!node.sources.empty() && (sources.empty() || sources.back() != node.sources[0]))
    sources.push_back(node.sources[0]);
}

// A rule of thumb: a round trip to the NPU takes as long as a phone's CPU needs for about this many multiply-adds.
constexpr int64_t kWorthATrip = 1'000'000;

void warn_of_small_partitions(const LoweredGraph& lowered, Report& report) {
  if (lowered.partitions.size() < 2) return;
  for (const Partition& partition : lowered.partitions) {
    if (partition.device != Device::kNpu) continue;
    int64_t work = 0;
    Sources sources;
    for (const PlacedNode& placed : partition.nodes) {
      const Node& node = lowered.graph.node(placed.id);
      const Signature signature = lowered.graph.signature(node);
      work += std::min(kWorthATrip, std::max(ops::multiply_adds(node.op, signature), signature.outputs[0].elements()));
      append_source(sources, node);
    }
    if (work >= kWorthATrip) continue;
    warn(
        report, "small-partition", sources,
        fmt::format(
            "an NPU partition of {} does about {} operations, too few to pay for the trip from the CPU; remove the "
            "fallback beside it, or cut it off with {} or {}",
            count_of(std::ssize(partition.nodes), "op"), work, spelled::option("cut_from"), spelled::option("cut_to")));
  }
}

bool is_float_op(const Graph& graph, const Node& node) {
  const auto is_float = [&](ValueId value) {
    return graph.type(value).dtype == DataType::kFloat32 && graph.constant(value) == nullptr;
  };
  if (node.op.is<ops::Convert>()) return false;
  return std::any_of(node.inputs.begin(), node.inputs.end(), is_float) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), is_float);
}

// For each node, the first of the float ops that it is connected to through float ops.
std::vector<size_t> float_regions(const Graph& graph) {
  std::vector<size_t> region(graph.node_count());
  std::iota(region.begin(), region.end(), 0);
  const auto find = [&](size_t node) {
    while (region[node] != node) node = region[node] = region[region[node]];
    return node;
  };
  for (const NodeId id : graph.sorted_nodes()) {
    if (!is_float_op(graph, graph.node(id))) continue;
    for (const ValueId input : graph.node(id).inputs) {
      const Node* producer = graph.producer(input);
      if (producer == nullptr || !is_float_op(graph, *producer)) continue;
      const size_t mine = find(index_of(id));
      const size_t theirs = find(index_of(producer->id));
      region[std::max(mine, theirs)] = std::min(mine, theirs);
    }
  }
  for (size_t node = 0; node < region.size(); ++node) region[node] = find(node);
  return region;
}

// Quantized weights or a uint8 camera frame alone do not make a float graph a quantized one.
bool computes_quantized_values(const Graph& graph) {
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  return std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) {
    const Node& node = graph.node(id);
    return graph.encoding(node.output()) && !node.op.selects_values() && !node.op.is_on_stored_values();
  });
}

void warn_of_float_islands(const Graph& graph, Report& report) {
  struct Island {
    Sources sources;
    int64_t ops = 0;
    bool meets_quantized = false;
  };
  const std::vector<size_t> region = float_regions(graph);
  std::map<size_t, Island> islands;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (!is_float_op(graph, node)) continue;
    Island& island = islands[region[index_of(id)]];
    // A Cast or a view has no arithmetic to lose.
    if (!node.op.is<ops::Cast>() && !node.op.selects_values()) {
      ++island.ops;
      append_source(island.sources, node);
    }
    for (const ValueId input : node.inputs)
      island.meets_quantized = island.meets_quantized || graph.producer_if<ops::Convert>(input) != nullptr;
    for (const Use& use : graph.uses(node.output()))
      island.meets_quantized = island.meets_quantized || graph.node(use.node).op.is<ops::Convert>();
  }
  for (auto& [first, island] : islands) {
    if (!island.meets_quantized || island.ops == 0) continue;
    warn(report, "float-island", std::move(island.sources),
         fmt::format(
             "a float island of {} in a quantized graph: on the NPU it is fp16, and slower than integers; unless "
             "it needs the precision, quantize each of its tensors",
             count_of(island.ops, "op")));
  }
}

// Beyond these, either every real value is lost in one step or none can be reached.
constexpr float kLargestSaneScale = 1e6F;
constexpr float kSmallestSaneScale = 1e-20F;

void warn_of_scale(const Graph& graph, const Node& node, ValueId value, Report& report) {
  const std::optional<Encoding>& encoding = graph.encoding(value);
  if (!encoding || encoding->dtype == DataType::kInt32) return;
  const auto is_absurd = [](float scale) { return !(scale >= kSmallestSaneScale && scale <= kLargestSaneScale); };
  const auto absurd = std::find_if(encoding->scale.begin(), encoding->scale.end(), is_absurd);
  if (absurd == encoding->scale.end()) return;
  warn(report, "absurd-scale", node.sources,
       fmt::format("{} has the scale {}{}", quote(graph.value_name(value)), *absurd,
                   *absurd > 1
                       ? ": calibration met a huge value, such as an attention mask, and ordinary ones now round to 0"
                       : ", which holds no useful value"));
}

// The small positive constant that the op adds, or holds its input above, to keep a root or a quotient finite.
std::optional<float> epsilon_of(const Graph& graph, const Node& node) {
  constexpr float kLargestEpsilon = 1e-3F;
  std::optional<float> found;
  if (const auto* clamp = node.op.get_if<ops::Clamp>()) found = clamp->bounds.min;
  const auto* binary = node.op.get_if<ops::Binary>();
  if (binary != nullptr && (binary->kind == ops::Binary::Kind::kAdd || binary->kind == ops::Binary::Kind::kMax)) {
    for (const ValueId input : node.inputs) {
      const Tensor* constant = graph.constant(input);
      if (constant != nullptr && constant->type.elements() == 1) found = constant->to_floats()[0];
    }
  }
  return found && *found > 0 && *found <= kLargestEpsilon ? found : std::nullopt;
}

// In float, the pass fp16-epsilon repairs it.
void warn_of_epsilon(const Graph& graph, const Node& node, Report& report) {
  const std::optional<Encoding>& encoding = graph.encoding(node.output());
  const std::optional<float> epsilon = epsilon_of(graph, node);
  if (!encoding || !epsilon || encoding->quantize(*epsilon) != encoding->zero_point[0]) return;
  warn(report, "zero-epsilon", node.sources,
       fmt::format(
           "the epsilon {} of {} rounds to zero in its output's encoding, so it guards nothing; use a larger one",
           *epsilon, node.op.label()));
}

// The pass fp16-mask has repaired those that are masks. The others are numbers that no change would keep.
void warn_of_overflow(const Graph& graph, const Node& node, Report& report) {
  constexpr float kLeastOverflow = 65520;
  for (const ValueId input : node.inputs) {
    const Tensor* constant = graph.constant(input);
    if (constant == nullptr || constant->type.dtype != DataType::kFloat32 || graph.encoding(node.output())) continue;
    const std::span<const float> values = constant->values<float>();
    const auto huge = std::ranges::find_if(
        values, [](float value) { return std::abs(value) >= kLeastOverflow && !std::isinf(value); });
    if (huge == values.end()) continue;
    warn(report, "fp16-overflow", node.sources,
         fmt::format("the constant {} of {} is infinite in the NPU's fp16, which ends at 65504; scale the values down",
                     *huge, node.op.label()));
  }
}

}  // namespace

void advise(const LoweredGraph& lowered, Report& report) {
  const Graph& graph = lowered.graph;
  warn_of_small_partitions(lowered, report);
  if (computes_quantized_values(graph)) warn_of_float_islands(graph, report);
  for (const Partition& partition : lowered.partitions) {
    for (const PlacedNode& placed : partition.nodes) {
      const Node& node = graph.node(placed.id);
      for (const ValueId input : node.inputs) {
        if (graph.producer(input) == nullptr) warn_of_scale(graph, node, input, report);
      }
      if (!node.op.selects_values()) warn_of_scale(graph, node, node.output(), report);
      if (partition.device != Device::kNpu) continue;
      warn_of_epsilon(graph, node, report);
      warn_of_overflow(graph, node, report);
    }
  }
}

}  // namespace npuc
