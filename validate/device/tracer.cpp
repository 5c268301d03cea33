#include "validate/device/tracer.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace npuc::device {
namespace {

using enum Verdict::Kind;

constexpr size_t kTooShortToAmplify = 3;
constexpr size_t kMostOverlap = 4;  // Qualcomm fuses ops, so a fault may need its neighbours.
constexpr size_t kMostDroppedSingly = 24;

// Replaces NaN by 0. What a device makes of NaN is not defined, so it cannot show a fault.
Tensor without_nan(const Tensor& tensor) {
  if (tensor.type.dtype != DataType::kFloat32) return tensor;
  std::vector<float> values = tensor.to_floats();
  std::ranges::replace_if(values, [](float value) { return std::isnan(value); }, 0.0F);
  return Tensor::of(tensor.type.shape, values);
}

Stretch without(Stretch nodes, size_t first, size_t count) {
  const auto begin = nodes.begin() + static_cast<std::ptrdiff_t>(first);
  nodes.erase(begin, begin + static_cast<std::ptrdiff_t>(count));
  return nodes;
}

// In a compacted graph, the nodes' ids are their positions.
Stretch with_neighbours(const Graph& graph, const Stretch& nodes) {
  std::set<NodeId> wider(nodes.begin(), nodes.end());
  for (const NodeId id : nodes) {
    for (const ValueId input : graph.node(id).inputs) {
      if (const Node* producer = graph.producer(input)) wider.insert(producer->id);
    }
    for (const ValueId output : graph.node(id).outputs) {
      for (const Use use : graph.uses(output)) wider.insert(use.node);
    }
  }
  return {wider.begin(), wider.end()};
}

}  // namespace

double seconds_to_simulate(const Graph& graph, std::span<const NodeId> nodes) {
  double seconds = 0;
  for (const NodeId id : nodes) seconds += seconds_to_simulate(graph, graph.node(id));
  return seconds;
}

const Tensor& Tracer::host_value(size_t sample, ValueId value) {
  if (values_.empty()) {
    Graph exposed = graph_;
    // Makes every value an output. A scalar stands in for each constant, to save copying it.
    for (size_t index = 0; index < graph_.value_count(); ++index) {
      const auto each = static_cast<ValueId>(index);
      const bool is_constant = graph_.constant(each) != nullptr;
      exposed.add_output(fmt::format("value {}", index),
                         is_constant ? exposed.add_constant(Tensor::of<float>({}, {0})) : each);
    }
    values_ = run_on_host(exposed, samples_);
  }
  return values_[sample][graph_.outputs().size() + index_of(value)];
}

Trial Tracer::trial_of(const Stretch& nodes) {
  Subgraph part = extract(graph_, nodes);
  Trial trial{std::move(part.graph), std::vector<Tensors>(samples_.size())};
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    for (const ValueId input : part.inputs) trial.samples[sample].push_back(without_nan(host_value(sample, input)));
  }
  return trial;
}

Verdict Tracer::judge(const Stretch& nodes) {
  const Trial trial = trial_of(nodes);
  return judge(trial.graph, trial);
}

Verdict Tracer::judge(const Graph& changed, const Trial& trial) {
  if (samples_.empty()) return simulator_.judge_compiling(changed);
  const double guess = seconds_to_simulate(changed, changed.sorted_nodes()) * static_cast<double>(samples_.size());
  return simulator_.judge(changed, trial.graph, trial.samples, 30 + 10 * guess);
}

bool Tracer::meets_a_fault(const Stretch& nodes) const {
  return std::ranges::any_of(
      faults_, [&](const Fault& fault) { return std::ranges::find_first_of(nodes, fault.nodes) != nodes.end(); });
}

void Tracer::trace(const Stretch& nodes, const Verdict& verdict, Origin origin) {
  if (verdict.kind == kRight || (verdict.kind == kDoubtful && nodes.size() <= kTooShortToAmplify)) return;
  if (verdict.kind == kUnchecked || (verdict.kind == kDoubtful && !has_time_for_doubts())) {
    unchecked_.insert(unchecked_.end(), nodes.begin(), nodes.end());
    return;
  }
  if (nodes.size() > 1 && has_time()) {
    const size_t half = nodes.size() / 2;
    const size_t overlap = std::min(kMostOverlap, nodes.size() / 3);
    const size_t first_end = half + (overlap + 1) / 2;
    for (const Stretch& part :
         {without(nodes, first_end, nodes.size() - first_end), without(nodes, 0, half - overlap / 2)})
      trace(part, judge(part), Origin::kCut);
  }
  if (verdict.kind != kWrong || meets_a_fault(nodes)) return;
  Fault fault = shrunk({nodes, verdict.symptom});
  if (origin == Origin::kFile || !comes_from_cutting(fault)) faults_.push_back(std::move(fault));
}

// Whether the fault goes away once its neighbours are included. Cutting turns inner tensors into inputs and outputs,
// and Qualcomm's compiler has faults that show only there. The device file does not have those.
bool Tracer::comes_from_cutting(const Fault& fault) {
  if (!has_time()) return false;
  const Stretch wider = with_neighbours(graph_, with_neighbours(graph_, fault.nodes));
  return judge(wider).kind == kRight;
}

// Shrinks a fault that neither half of its stretch shows. Nodes are dropped from the ends, and then from anywhere, as
// long as the fault still shows.
Fault Tracer::shrunk(Fault fault) {
  const auto drop = [&](size_t first, size_t count) {
    if (count >= fault.nodes.size() || !has_time()) return false;
    Stretch fewer = without(fault.nodes, first, count);
    Verdict verdict = judge(fewer);
    if (verdict.kind == kWrong) fault = {std::move(fewer), std::move(verdict.symptom)};
    return verdict.kind == kWrong;
  };
  for (size_t count = fault.nodes.size() / 3; count > 1; count /= 2) {
    while (drop(0, count) || drop(fault.nodes.size() - count, count)) continue;
  }
  for (size_t index = fault.nodes.size(); fault.nodes.size() <= kMostDroppedSingly && index-- > 0;) drop(index, 1);
  return fault;
}

}  // namespace npuc::device
