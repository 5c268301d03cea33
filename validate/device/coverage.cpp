#include "validate/device/coverage.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

namespace npuc::device {
namespace {

constexpr int kNeighbourhood = 2;  // How many steps upstream two nodes must also match to count as alike.

// A number for each node, by position, that is equal for nodes with the same op, types and upstream neighbours.
std::vector<size_t> likenesses(const Graph& graph, const Stretch& order) {
  std::vector<size_t> likeness(order.size());
  std::map<std::string, std::vector<std::pair<Op, size_t>>> by_types;
  size_t count = 0;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    std::string types = std::string(node.op.name()) + node.cpu_reason;
    for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) types += to_string(graph.type(value).stored());
    }
    std::vector<std::pair<Op, size_t>>& known = by_types[types];
    const auto found = std::ranges::find_if(known, [&](const auto& entry) { return entry.first == node.op; });
    likeness[index_of(id)] = found != known.end() ? found->second : known.emplace_back(node.op, ++count).second;
  }
  for (int step = 0; step < kNeighbourhood; ++step) {
    std::map<std::vector<size_t>, size_t> known;
    std::vector<size_t> wider;
    for (const NodeId id : order) {
      std::vector<size_t> key = {likeness[index_of(id)]};
      for (const ValueId input : graph.node(id).inputs) {
        const Node* producer = graph.producer(input);
        key.push_back(producer != nullptr ? likeness[index_of(producer->id)] : 0);
      }
      wider.push_back(known.emplace(key, known.size() + 1).first->second);
    }
    likeness = std::move(wider);
  }
  return likeness;
}

}  // namespace

// In a compacted graph, the nodes' ids are their positions.
Coverage plan_coverage(const Graph& graph, double most_seconds) {
  const Stretch order = graph.sorted_nodes();
  const std::vector<size_t> likeness = likenesses(graph, order);
  Coverage coverage;
  std::set<size_t> seen;
  std::vector<Coverage::Piece>* open = nullptr;
  double seconds = 0;
  for (const NodeId id : order) {
    std::vector<Coverage::Piece>* pieces =
        seen.insert(likeness[index_of(id)]).second ? &coverage.novel : &coverage.repeats;
    const double own = seconds_to_simulate(graph, graph.node(id));
    if (pieces != open || seconds + own > most_seconds) {
      const auto end = order.begin() + static_cast<std::ptrdiff_t>(index_of(id));
      Stretch before(end - std::min<std::ptrdiff_t>(kNeighbourhood, end - order.begin()), end);
      if (seconds_to_simulate(graph, before) > most_seconds) before.clear();
      open = pieces;
      open->push_back({before, {}});
      seconds = 0;
    }
    open->back().nodes.push_back(id);
    open->back().own.push_back(id);
    seconds += own;
  }
  return coverage;
}

}  // namespace npuc::device
