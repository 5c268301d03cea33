#include "core/rewrite/min_cut.h"

#include <algorithm>

namespace npuc {

MinCut::Vertex MinCut::add_vertex() {
  edges_from_.emplace_back();
  return static_cast<Vertex>(edges_from_.size() - 1);
}

void MinCut::add_edge(Vertex from, Vertex to, int64_t cost) {
  edges_from_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, cost});
  edges_from_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

// Tells whether the sink can still be reached.
bool MinCut::assign_levels() {
  levels_.assign(edges_from_.size(), -1);
  levels_[kSource] = 0;
  std::vector<Vertex> queue = {kSource};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int index : edges_from_[queue[next]]) {
      const Edge& edge = edges_[index];
      if (edge.room == 0 || levels_[edge.to] >= 0) continue;
      levels_[edge.to] = levels_[queue[next]] + 1;
      if (edge.to != kSink) queue.push_back(edge.to);
    }
  }
  return levels_[kSink] >= 0;
}

// The sink is entered from any level, so that far-apart regions of one graph are all served in the same phase.
void MinCut::push_blocking_flow() {
  std::vector<size_t> tried(edges_from_.size());
  std::vector<int> path;
  while (true) {
    const Vertex at = path.empty() ? kSource : edges_[path.back()].to;
    if (at == kSink) {
      int64_t flow = kUncuttable;
      for (const int index : path) flow = std::min(flow, edges_[index].room);
      for (const int index : path) {
        edges_[index].room -= flow;
        edges_[index ^ 1].room += flow;
      }
      path.erase(std::find_if(path.begin(), path.end(), [&](int index) { return edges_[index].room == 0; }),
                 path.end());
    } else if (tried[at] < edges_from_[at].size()) {
      const int index = edges_from_[at][tried[at]];
      const Edge& edge = edges_[index];
      if (edge.room > 0 && (edge.to == kSink || levels_[edge.to] == levels_[at] + 1)) {
        path.push_back(index);
      } else {
        ++tried[at];
      }
    } else if (path.empty()) {
      return;
    } else {
      levels_[at] = -1;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::solve() {
  while (assign_levels()) push_blocking_flow();
  std::vector<bool> reached(levels_.size());
  for (size_t vertex = 0; vertex < levels_.size(); ++vertex) reached[vertex] = levels_[vertex] >= 0;
  return reached;
}

}  // namespace npuc
