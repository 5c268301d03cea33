#include "runtime/interpreter/table_chains.h"

#include <algorithm>

#include "runtime/interpreter/schedule.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::interpreter {
namespace {

constexpr size_t kLongestChain = 32;

bool is_candidate(const Graph& graph, const Node& node, bool in_half) {
  const TensorType& result = graph.type(node.output());
  if (!kernels::can_be_tabulated(node.op, result)) return false;
  if (in_half && result.encoding && is_held_in_half(node.op, result)) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
    const TensorType& type = graph.type(input);
    if (graph.constant(input) != nullptr) return type.elements() == 1 && (type.encoding || !in_half);
    return kernels::can_index_table(type) && type.shape == graph.shape(node.output());
  });
}

// Grows a chain backwards from its last node, always by the latest value that it reads, for as long as nothing else
// needs that value. Whenever it reads just one value, it is a chain.
std::optional<TableChain> longest_chain(const Graph& graph, NodeId last,
                                        const std::unordered_map<NodeId, size_t>& candidate_times) {
  const auto time_of = [&](ValueId value) -> std::optional<size_t> {
    const Node* producer = graph.producer(value);
    const auto found = producer != nullptr ? candidate_times.find(producer->id) : candidate_times.end();
    return found != candidate_times.end() ? std::optional(found->second) : std::nullopt;
  };
  std::optional<TableChain> longest;
  std::vector<NodeId> nodes = {last};
  std::vector<ValueId> read;
  const auto is_inside = [&](Use use) { return std::find(nodes.begin(), nodes.end(), use.node) != nodes.end(); };
  while (nodes.size() <= kLongestChain) {
    for (const ValueId input : graph.node(nodes.back()).inputs) {
      if (graph.constant(input) == nullptr && std::find(read.begin(), read.end(), input) == read.end()) {
        read.push_back(input);
      }
    }
    if (read.empty()) break;
    if (read.size() == 1 && nodes.size() > 1) longest = {read[0], {nodes.rbegin(), nodes.rend()}};
    const auto latest = std::ranges::max_element(read, {}, time_of);
    const std::span<const Use> uses = graph.uses(*latest);
    if (!time_of(*latest) || graph.is_output(*latest) || !std::all_of(uses.begin(), uses.end(), is_inside)) break;
    nodes.push_back(graph.producer(*latest)->id);
    read.erase(latest);
  }
  return longest;
}

}  // namespace

TableChains find_table_chains(const Graph& graph, const Partition& partition, bool in_half) {
  std::unordered_map<NodeId, size_t> candidate_times;
  for (size_t time = 0; time < partition.nodes.size(); ++time) {
    const NodeId id = partition.nodes[time].id;
    if (is_candidate(graph, graph.node(id), in_half)) candidate_times.emplace(id, time);
  }
  TableChains chains;
  for (size_t time = partition.nodes.size(); time-- > 0;) {
    const NodeId id = partition.nodes[time].id;
    if (!candidate_times.contains(id) || chains.hidden.contains(id)) continue;
    if (std::optional<TableChain> chain = longest_chain(graph, id, candidate_times)) {
      chains.hidden.insert(chain->nodes.begin(), chain->nodes.end() - 1);
      chains.by_last_node.emplace(id, std::move(*chain));
    }
  }
  return chains;
}

Tensor tabulate(const Graph& graph, std::span<const NodeId> chain) {
  std::unordered_map<ValueId, Tensor> tables;
  for (const NodeId id : chain) {
    const Node& node = graph.node(id);
    std::vector<Tensor> operands;
    for (const ValueId input : node.inputs) {
      const Tensor* constant = graph.constant(input);
      if (constant == nullptr && !tables.contains(input))
        tables[input] = kernels::every_stored_value(graph.type(input));
      operands.push_back(constant != nullptr ? *constant : tables[input]);
    }
    tables[node.output()] = kernels::tabulate(node.op, std::move(operands), graph.type(node.output()));
  }
  return tables[graph.node(chain.back()).output()];
}

}  // namespace npuc::interpreter
