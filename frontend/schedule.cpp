#include "frontend/schedule.h"

#include "core/support/text.h"

namespace npuc::frontend {

Producers producers_of(const OnnxGraph& graph) {
  Producers producers;
  producers.reserve(graph.nodes.size());
  for (const OnnxNode& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (output.empty() || producers.emplace(output, &node).second) continue;
      fail("{} and {} both write {}", describe(*producers.at(output)), describe(node), quote(output));
    }
  }
  return producers;
}

std::vector<const OnnxNode*> schedule(const OnnxGraph& graph, const Names& wanted, const NameSet& given) {
  enum class Mark : uint8_t { kUnneeded, kNeeded, kOpen, kDone };
  Producers producers = producers_of(graph);
  for (const std::string_view name : given) producers.erase(name);
  std::vector<Mark> marks(graph.nodes.size(), Mark::kUnneeded);
  const auto mark = [&](const OnnxNode* node) -> Mark& { return marks[node - graph.nodes.data()]; };

  std::vector<const OnnxNode*> stack;
  const auto need = [&](const std::string& name) {
    const auto found = producers.find(name);
    if (found == producers.end() || mark(found->second) != Mark::kUnneeded) return;
    mark(found->second) = Mark::kNeeded;
    stack.push_back(found->second);
  };
  for (const std::string& name : wanted) need(name);
  while (!stack.empty()) {
    const OnnxNode* node = stack.back();
    stack.pop_back();
    for_each_read(*node, need);
  }

  const auto visit = [&](const std::string& name) {
    const auto found = producers.find(name);
    if (found == producers.end()) return;
    if (mark(found->second) == Mark::kOpen) fail("the graph has a cycle through {}", describe(*found->second));
    if (mark(found->second) == Mark::kNeeded) stack.push_back(found->second);
  };
  std::vector<const OnnxNode*> order;
  for (const OnnxNode& root : graph.nodes) {
    if (mark(&root) == Mark::kNeeded) stack.push_back(&root);
    while (!stack.empty()) {
      const OnnxNode* node = stack.back();
      if (mark(node) == Mark::kNeeded) {
        mark(node) = Mark::kOpen;
        for_each_read(*node, visit);
        continue;
      }
      if (mark(node) == Mark::kOpen) order.push_back(node);
      mark(node) = Mark::kDone;
      stack.pop_back();
    }
  }
  return order;
}

Names names_of(const std::vector<ValueInfo>& infos) {
  Names names;
  names.reserve(infos.size());
  for (const ValueInfo& info : infos) names.push_back(info.name);
  return names;
}

}  // namespace npuc::frontend
