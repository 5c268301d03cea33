#pragma once

#include <cstdint>
#include <vector>

namespace npuc {

// A minimum cut between a source and a sink, by Dinic's algorithm, with no recursion.
class MinCut {
 public:
  using Vertex = int;
  static constexpr Vertex kSource = 0;
  static constexpr Vertex kSink = 1;
  static constexpr int64_t kUncuttable = int64_t{1} << 62;

  Vertex add_vertex();

  // The cut costs this much more if `from` is on the source's side and `to` is not.
  void add_edge(Vertex from, Vertex to, int64_t cost);

  // For each vertex, whether it is on the source's side. Of the cheapest cuts, it picks the one with the fewest
  // vertices on that side.
  std::vector<bool> solve();

 private:
  struct Edge {
    Vertex to;
    int64_t room;
  };

  bool assign_levels();
  void push_blocking_flow();

  std::vector<Edge> edges_;  // Edge e ^ 1 is the reverse of edge e.
  std::vector<std::vector<int>> edges_from_ = std::vector<std::vector<int>>(2);
  std::vector<int> levels_;
};

}  // namespace npuc
