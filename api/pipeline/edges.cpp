#include "api/pipeline/edges.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/provenance.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/encodings.h"

namespace npuc {
namespace {

// Gives the input the new type, and lets its readers see the old one through the op.
ValueId adapt_input(Graph& graph, size_t port, TensorType type, Op op) {
  const ValueId old_value = graph.inputs()[port].value;
  const ValueId new_value = graph.replace_input(port, std::move(type));
  const ValueId adapted = graph.add(std::move(op), {new_value}, {graph.inputs()[port].name}, graph.encoding(old_value));
  copy_origins(graph, old_value, adapted);
  graph.replace_uses(old_value, adapted);
  return new_value;
}

ValueId adapt_output(Graph& graph, size_t port, Op op) {
  const Port& old_port = graph.outputs()[port];
  graph.set_output(port, graph.add(std::move(op), {old_port.value}, {old_port.name}, graph.encoding(old_port.value)));
  return old_port.value;
}

void require_a_match(const Graph& graph, const std::string& glob) {
  std::vector<std::string> names;
  for (const std::vector<Port>* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) names.push_back(port.name);
  }
  if (std::none_of(names.begin(), names.end(), [&](const std::string& name) { return matches_glob(glob, name); })) {
    fail_usage("{} {} matches no input or output; there are {}{}", spelled::option("channels_last"), quote(glob),
               quote_list(names), did_you_mean(glob, names));
  }
}

}  // namespace

bool make_edges_channels_last(Graph& graph, const std::vector<std::string>& globs) {
  for (const std::string& glob : globs) require_a_match(graph, glob);
  const auto change_for = [&](const Port& port) -> std::optional<AxisChange> {
    if (std::none_of(globs.begin(), globs.end(),
                     [&](const std::string& glob) { return matches_glob(glob, port.name); }))
      return std::nullopt;
    const int64_t rank = graph.type(port.value).rank();
    if (rank < 3)
      fail_usage("{} needs a rank of 3 or more, and {} has shape {}", spelled::option("channels_last"),
                 quote(port.name), to_string(graph.shape(port.value)));
    return AxisChange::permutation(moving_axis(rank, 1, rank - 1));
  };
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Port port = graph.inputs()[index];
    if (const std::optional<AxisChange> change = change_for(port)) {
      const ValueId changed =
          adapt_input(graph, index, change->apply(graph.type(port.value)), ops::Transpose{inverse(change->sources())});
      for (const Origin& origin : graph.origins(port.value)) graph.add_origin(changed, origin.after(*change));
    }
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Port port = graph.outputs()[index];
    if (const std::optional<AxisChange> change = change_for(port)) {
      const ValueId changed = adapt_output(graph, index, ops::Transpose{change->sources()});
      for (const Origin& origin : graph.origins(port.value)) graph.add_origin(changed, origin.after(*change));
    }
  }
  return !globs.empty();
}

bool make_edges_int32(Graph& graph) {
  const size_t nodes = graph.node_count();
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const TensorType& type = graph.type(graph.inputs()[index].value);
    if (type.dtype == DataType::kInt64)
      adapt_input(graph, index, {DataType::kInt32, type.shape}, ops::Cast{DataType::kInt64});
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.type(graph.outputs()[index].value).dtype != DataType::kInt64) continue;
    adapt_output(graph, index, ops::Cast{.to = DataType::kInt32, .checked = true});
  }
  return graph.node_count() > nodes;
}

bool make_edges_quantized(Graph& graph, Report& report) {
  bool changed = false;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Node* reader = graph.sole_reader(graph.inputs()[index].value);
    if (reader == nullptr || !quant::is_quantize(graph, *reader)) continue;
    const ValueId quantized = graph.replace_input(index, graph.type(reader->output()));
    copy_origins(graph, reader->output(), quantized);
    graph.replace_uses(reader->output(), quantized);
    changed = true;
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Node* producer = graph.producer(graph.outputs()[index].value);
    if (producer == nullptr || !quant::is_dequantize(graph, *producer)) continue;
    copy_origins(graph, producer->output(), producer->input());
    graph.set_output(index, producer->input());
    changed = true;
  }
  if (!changed) {
    report.push_back(
        {Remark::Kind::kWarning,
         "quantize-io",
         {},
         spelled::on("quantize_io") + " changed nothing: no float input or output has one encoding beside it"});
  }
  return changed;
}

}  // namespace npuc
