#include "validate/layers.h"

#include <algorithm>
#include <set>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/support/text.h"
#include "quant/encodings.h"

namespace npuc::validation {
namespace {

// What a value is computed from, back to the inputs and to the values that `stops` names.
struct Cone {
  std::vector<ValueId> inputs;
  std::vector<NodeId> nodes;  // In order, since the graphs are compacted.
};

Cone cone_of(const Graph& graph, ValueId last, const std::function<bool(ValueId)>& stops) {
  std::set<ValueId> inputs;
  std::set<NodeId> nodes;
  for (std::vector<ValueId> pending = {last}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value != last && stops(value)) continue;
    const Node* node = graph.producer(value);
    if (graph.is_input(value)) inputs.insert(value);
    if (node != nullptr && nodes.insert(node->id).second) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return {{inputs.begin(), inputs.end()}, {nodes.begin(), nodes.end()}};
}

bool has_fixed_encoding(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const std::optional<Encoding>& encoding = graph.encoding(value);
  if (node == nullptr || !encoding || quant::fixed_output_encoding(node->op, encoding->dtype) != encoding) return false;
  const Node* reader = sole_reader_past_views(graph, value);
  return reader != nullptr && reader->op.is<ops::Convert>() && graph.encoding(reader->output()) &&
         graph.encoding(reader->output())->bits == encoding->bits;
}

bool is_made_symmetric(const Graph& graph, ValueId value) {
  const Node* convert = graph.producer_if<ops::Convert>(value);
  if (convert == nullptr) return false;
  const std::optional<Encoding>& before = graph.encoding(convert->input());
  const std::optional<Encoding>& after = graph.encoding(value);
  const Node* reader = sole_reader_past_views(graph, value);
  return before && after && before->bits == 16 && after->bits == 16 && !before->is_symmetric() &&
         after->is_symmetric() && reader != nullptr && multiplies(*reader);
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

bool is_repaired(const Graph& graph, ValueId value) {
  return has_fixed_encoding(graph, value) || is_made_symmetric(graph, value);
}

Layers::Layers(const Models& models, const Matches& matches)
    : models_(models), graph_(models.replay.graph()), index_(graph_.value_count()) {
  std::vector<bool> is_boundary(models.reference.graph().value_count());
  const auto consider = [&](ValueId value) {
    if (!is_own_layer(value, matches)) return;
    index_[index_of(value)] = layers_.size();
    layers_.push_back({value, *matches[index_of(value)]});
    is_boundary[index_of(layers_.back().match.tensor->value())] = true;
  };
  for (const Port& port : graph_.inputs()) consider(port.value);
  for (const NodeId id : models.replay.nodes()) std::ranges::for_each(graph_.node(id).outputs, consider);
  for (Layer& layer : layers_) name_layer(layer, is_boundary);
  list_unmatched(matches);
}

// A tensor may be held several times over: before and after a Quantize, and in two layouts. Only a value that rounds it
// again is a layer of its own.
bool Layers::is_own_layer(ValueId value, const Matches& matches) const {
  const std::optional<Match>& match = matches[index_of(value)];
  if (!match || graph_.type(value).elements() == 0) return false;
  const auto holds_the_same = [&](ValueId other) {
    return matches[index_of(other)] && matches[index_of(other)]->tensor->value() == match->tensor->value();
  };

  const Node* reader = sole_reader_past_views(graph_, value);
  const bool is_on_its_way = !graph_.encoding(value) || has_fixed_encoding(graph_, value);
  if (is_on_its_way && reader != nullptr && reader->op.is<ops::Convert>() && graph_.encoding(reader->output()) &&
      holds_the_same(reader->output())) {
    return false;
  }
  const Node* node = graph_.producer(value);
  if (node == nullptr) return models_.replay.rounds(value);

  // A tensor may be converted once for each part that is picked from it, such as an LSTM's h and c. Each encoding is
  // then meant for its part alone, so the part is the layer.
  const bool picks_a_part = reader != nullptr && (reader->op.is<ops::Gather>() || reader->op.is<ops::Slice>());
  if (picks_a_part && node->op.is<ops::Convert>() && graph_.uses(node->input()).size() > 1 &&
      matches[index_of(reader->output())]) {
    return false;
  }
  const bool is_passed_on = quant::is_dequantize(graph_, *node) || models_.replay.is_passed_on(value);
  if (!is_passed_on && !(node->op.is<ops::Convert>() && graph_.encoding(node->input()))) return true;

  bool is_shared = false;
  ValueId before = value;
  do {
    before = graph_.producer(before)->input();
    is_shared = is_shared || graph_.sole_reader(before) == nullptr;
  } while (graph_.producer(before) != nullptr && is_view(*graph_.producer(before)) &&
           (!is_passed_on || !holds_the_same(before)));
  if (!holds_the_same(before) && !holds_the_same(node->input())) return true;
  if (is_passed_on) return false;

  // A Convert belongs to its reader if other readers go around it, or if the reader keeps its encoding, as a Slice
  // does.
  const Node* next = graph_.sole_reader(value);
  while (next != nullptr && is_view(*next) && (!matches[index_of(next->output())] || holds_the_same(next->output()))) {
    next = graph_.sole_reader(next->output());
  }
  const bool is_kept = next != nullptr && models_.replay.is_passed_on(next->output());
  return graph_.is_output(value) || (!is_shared && !is_kept);
}

void Layers::name_layer(Layer& layer, const std::vector<bool>& is_boundary) const {
  constexpr size_t kMostOps = 3;
  const Graph& graph = models_.reference.graph();
  std::vector<NodeId> nodes =
      cone_of(graph, layer.match.tensor->value(), [&](ValueId value) { return is_boundary[index_of(value)]; }).nodes;
  const auto computes = [&](NodeId id) { return !is_view(graph.node(id)); };
  if (std::ranges::any_of(nodes, computes)) {
    std::erase_if(nodes, std::not_fn(computes));
  } else if (nodes.size() > 1) {
    nodes = {nodes.back()};
  }
  std::ranges::stable_partition(nodes, [&](NodeId id) { return multiplies(graph.node(id)); });
  std::vector<std::string> labels;
  for (const NodeId id : nodes) {
    add_once(labels, std::string(graph.node(id).op.label()));
    for (const std::string& source : graph.node(id).sources) add_once(layer.sources, source);
  }
  if (labels.size() > kMostOps) labels = {labels[0], labels[1], "..."};
  layer.op = labels.empty() ? "Input" : join(labels, "+");
}

void Layers::list_unmatched(const Matches& matches) {
  std::set<ValueId> held;  // The float graph's values that some quantized value matches.
  for (const std::optional<Match>& match : matches) {
    if (match) held.insert(match->tensor->value());
  }
  // Rewrites merge and move Reshapes freely, so a tensor counts as matched if any view of it is.
  const Graph& reference = models_.reference.graph();
  for (const Port& port : reference.inputs()) held.insert(port.value);
  const auto spread = [&](NodeId id) {
    const Node& node = reference.node(id);
    if (is_view(node) && (held.contains(node.input()) || held.contains(node.output())))
      held.insert({node.input(), node.output()});
  };
  std::for_each(models_.reference.nodes().rbegin(), models_.reference.nodes().rend(), spread);
  std::ranges::for_each(models_.reference.nodes(), spread);

  std::set<std::string> listed;
  for (const NodeId id : models_.replay.nodes()) {
    const Node& node = graph_.node(id);
    for (const ValueId value : node.outputs) {
      const std::vector<Origin>& origins = graph_.origins(value);
      if (matches[index_of(value)] || origins.empty() || is_view(node) || node.op.is<ops::Convert>()) continue;
      if (listed.insert(origins[0].name).second) only_quantized_.push_back(origins[0].name);
    }
  }
  for (const FloatTensor& tensor : models_.reference.tensors()) {
    if (!held.contains(tensor.value())) only_float_.push_back(tensor.name);
  }
}

Tensor Layers::expected(const Layer& layer, const FloatRun& sample) const {
  return models_.reference.read(sample.activations, *layer.match.tensor, layer.match.layout, graph_.type(layer.value));
}

Tensor Layers::replay(const Layer& layer, const FloatRun& sample,
                      const std::function<void(const Replay::Step&)>& observe) const {
  const Cone cone = cone_of(graph_, layer.value, [&](ValueId value) { return ending_in(value).has_value(); });
  const auto source = [&](ValueId value) {
    const std::optional<size_t> before = value != layer.value ? ending_in(value) : std::nullopt;
    return before ? expected(layers_[*before], sample) : models_.edges.real_input(sample.inputs, value);
  };
  Tensor result;
  models_.replay.run(cone.inputs, cone.nodes, source, [&](const Replay::Step& step) {
    const std::optional<size_t> other = step.value != layer.value ? ending_in(step.value) : std::nullopt;
    if (other) return expected(layers_[*other], sample);
    if (observe) observe(step);
    if (step.value == layer.value) result = step.held;
    return step.held;
  });
  return result;
}

}  // namespace npuc::validation
