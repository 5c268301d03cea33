#include "quant/calibrate/output_parts.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "quant/calibrate/layers.h"
#include "quant/calibrate/rows.h"
#include "quant/calibrate/runner.h"
#include "runtime/kernels/evaluate.h"
#include "validate/nodes.h"

namespace npuc::calibrate {
namespace {

constexpr size_t kMostPartsOfAnOutput = 16;

bool holds_floats(const Graph& graph, ValueId value) { return is_float(graph.type(value).real().dtype); }

// The nearest computed float tensor that the value comes from, or the value itself if there is none.
ValueId float_behind(const Graph& graph, ValueId value) {
  constexpr size_t kMostVisited = 32;
  std::vector<ValueId> values = {value};
  for (size_t next = 0; next < std::min(values.size(), kMostVisited); ++next) {
    const Node* producer = graph.producer(values[next]);
    if (producer == nullptr) continue;
    if (holds_floats(graph, values[next])) return values[next];
    values.insert(values.end(), producer->inputs.begin(), producer->inputs.end());
  }
  return value;
}

// Labels each element with the layer that computed it, by moving the labels as the graph moves the values.
class Tracer {
 public:
  explicit Tracer(const Graph& graph) : graph_(graph) {}

  std::vector<std::string> layers;

  Tensor labels_of(ValueId value, int depth = 0) {
    constexpr int kDeepest = 8;
    const Node* node = graph_.producer(value);
    if (node == nullptr || depth == kDeepest || !(validation::is_view(*node) || node->op.is<ops::Concat>()))
      return Tensor::of(graph_.shape(value), std::vector<int32_t>(graph_.type(value).elements(), label_for(node)));
    std::vector<Tensor> inputs;
    for (const ValueId input : node->inputs) inputs.push_back(labels_of(input, depth + 1));
    return kernels::evaluate(node->op, inputs, Types{{DataType::kInt32, graph_.shape(value)}})[0];
  }

 private:
  int32_t label_for(const Node* node) {
    const std::string name = node != nullptr ? layer_name(*node) : "";
    const auto found = std::ranges::find(layers, name);
    if (found != layers.end()) return static_cast<int32_t>(found - layers.begin());
    layers.push_back(name);
    return static_cast<int32_t>(layers.size() - 1);
  }

  const Graph& graph_;
};

}  // namespace

OutputParts::OutputParts(const Graph& joined, const Samples& samples)
    : sample_count_(samples.count()), by_entry_(samples.by_entry.size()) {
  const size_t entries = by_entry_.size();
  const size_t ports = joined.outputs().size() / entries;
  std::map<std::pair<size_t, std::string>, size_t> by_layer;
  for (size_t port = 0; port < ports; ++port) {
    const auto part_for = [&](const std::string& layer) {
      const auto [known, is_new] = by_layer.try_emplace({port, layer}, size());
      if (is_new) outputs_.push_back(joined.outputs()[port * entries].name);
      return known->second;
    };
    const bool is_state = std::ranges::find(samples.state, port, &StatePorts::output) != samples.state.end();
    for (size_t entry = 0; entry < entries; ++entry) {
      ValueId value = joined.outputs()[port * entries + entry].value;
      Judged judged{port, 0, {}};
      if (!holds_floats(joined, value)) {
        judged.port = ports + added_outputs_.size() / entries;
        value = added_outputs_.emplace_back(float_behind(joined, value));
        if (!holds_floats(joined, value)) continue;
      }
      Tracer tracer(joined);
      const Tensor labels = tracer.labels_of(value);
      if (is_state || tracer.layers.size() < 2 || tracer.layers.size() > kMostPartsOfAnOutput) {
        judged.part = part_for("");
      } else {
        std::vector<int32_t> parts;
        for (const std::string& layer : tracer.layers) parts.push_back(static_cast<int32_t>(part_for(layer)));
        for (const int32_t label : labels.values<int32_t>()) judged.parts.push_back(parts[label]);
      }
      by_entry_[entry].push_back(std::move(judged));
    }

    std::vector<const Node*> softmaxes;
    for (size_t entry = 0; entry < entries && samples.holds_some_out; ++entry) {
      const Node* node =
          joined.producer_if<ops::Softmax>(behind_views(joined, joined.outputs()[port * entries + entry].value));
      if (node != nullptr && !node->op.get<ops::Softmax>().log) softmaxes.push_back(node);
    }
    if (softmaxes.size() < entries) continue;
    precautions_.insert(size());
    for (size_t entry = 0; entry < entries; ++entry) {
      by_entry_[entry].push_back(
          {ports + added_outputs_.size() / entries, size(), {}, softmaxes[entry]->op.get<ops::Softmax>().axis});
      added_outputs_.push_back(softmaxes[entry]->input());
    }
    outputs_.push_back(joined.outputs()[port * entries].name);
  }
}

Graph OutputParts::with_judged_outputs(Graph joined) const {
  for (size_t i = 0; i < added_outputs_.size(); ++i)
    joined.add_output(fmt::format("npuc:judged:{}", i), added_outputs_[i]);
  return joined;
}

// If the two best scores were tied, an error e between them would move both probabilities by e / 4. Ties are taken to
// occur in 3 of n rows: the "rule of three" bound for an event that n rows did not show.
void OutputParts::add_close_calls(const Judged& judged, const Tensor& expected, const Tensor* actual,
                                  std::vector<double>& sums) const {
  const Rows rows(expected.type.shape, judged.axis);
  if (actual == nullptr) sums[judged.part] += static_cast<double>(rows.count());
  if (actual == nullptr || rows.count() == 0 || rows.length() < 2) return;
  const std::vector<float> wanted = expected.to_floats();
  const std::vector<float> found = actual->to_floats();
  const double share = std::min(1.0, 3 / static_cast<double>(sample_count_ * rows.count()));
  Ints order(rows.length());
  for (int64_t row = 0; row < rows.count(); ++row) {
    for (int64_t i = 0; i < rows.length(); ++i) order[i] = rows.offset(row, i);
    std::ranges::partial_sort(order, order.begin() + 2, std::greater(), [&](int64_t at) { return wanted[at]; });
    const double error = (found[order[0]] - wanted[order[0]]) - (found[order[1]] - wanted[order[1]]);
    sums[judged.part] += share * std::min(0.5, error * error / 8);
  }
}

std::vector<double> OutputParts::energies(size_t entry, const std::vector<Tensor>& expected,
                                          const std::vector<Tensor>* actual) const {
  constexpr double kBroken = 1e30;
  std::vector<double> sums(size());
  for (const Judged& judged : by_entry_[entry]) {
    if (judged.parts.empty() && is_precaution(judged.part)) {
      add_close_calls(judged, expected[judged.port], actual != nullptr ? &(*actual)[judged.port] : nullptr, sums);
      continue;
    }
    const std::vector<float> wanted = expected[judged.port].to_floats();
    const std::vector<float> found = actual != nullptr ? (*actual)[judged.port].to_floats() : std::vector<float>();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!std::isfinite(wanted[i])) continue;
      const double difference = double{wanted[i]} - (found.empty() ? 0 : found[i]);
      sums[judged.parts.empty() ? judged.part : judged.parts[i]] +=
          std::isfinite(difference) ? difference * difference : kBroken;
    }
  }
  return sums;
}

}  // namespace npuc::calibrate
