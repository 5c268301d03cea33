#include "quant/calibrate/noise.h"

#include <algorithm>
#include <cmath>

#include "core/ir/ops/weighted.h"

namespace npuc::calibrate {
namespace {

constexpr int64_t kProbeWork = 8'000'000'000;
constexpr int64_t kProbeBytes = 64 << 20;
constexpr size_t kMostProbed = 64;

}  // namespace

void OutputNoise::add(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
  outputs_.resize(expected.size());
  for (size_t port = 0; port < expected.size(); ++port) {
    if (!is_float(expected[port].type.real().dtype)) continue;
    outputs_[port] += validation::Difference::between(expected[port].to_floats(), actual[port].to_floats());
  }
}

void OutputNoise::add(const OutputNoise& other) {
  outputs_.resize(other.outputs_.size());
  for (size_t port = 0; port < outputs_.size(); ++port) outputs_[port] += other.outputs_[port];
}

double OutputNoise::total_ratio() const {
  double total = 0;
  for (const validation::Difference& output : outputs_) total += std::pow(10, -output.sqnr_db() / 10);
  return total;
}

double OutputNoise::worst_sqnr_db() const {
  double worst = validation::kMostDb;
  for (const validation::Difference& output : outputs_) worst = std::min(worst, output.sqnr_db());
  return worst;
}

OutputNoise measure_noise(Runner& reference, const Graph& graph, const Samples& samples) {
  Runner runner(graph, samples, Runner::Use::kOutputs);
  OutputNoise total;
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    OutputNoise noise;
    noise.add(reference.run(sample), runner.run(sample));
    return [&total, noise] { total.add(noise); };
  });
  return total;
}

Probe::Probe(const Graph& graph, Runner& reference, const Samples& samples)
    : settings_{.state = samples.state, .max_memory = samples.max_memory} {
  int64_t work = 1;
  int64_t bytes = 1;
  for (const NodeId id : graph.sorted_nodes()) work += work_of(graph, graph.node(id));
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) bytes += graph.type(port.value).bytes();
  }
  const size_t most = std::clamp<size_t>(std::min(kProbeWork / work, kProbeBytes / bytes), 2, kMostProbed);
  samples.read([&](Sample sample) {
    if (samples_.size() == most) return;
    sample.index = std::ssize(samples_);
    expected_.push_back(reference.run(sample));
    samples_.push_back(std::move(sample));
  });
}

OutputNoise Probe::measure(const Graph& graph) const {
  Runner runner(graph, settings_, Runner::Use::kOutputs);
  OutputNoise noise;
  for (size_t i = 0; i < samples_.size(); ++i) noise.add(expected_[i], runner.run(samples_[i]));
  return noise;
}

int64_t work_of(const Graph& graph, const Node& node) {
  if (is_view(node)) return 0;
  const Signature signature = graph.signature(node);
  return std::max(ops::multiply_adds(node.op, signature), signature.outputs[0].elements());
}

}  // namespace npuc::calibrate
