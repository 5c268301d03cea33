#include "core/rewrite/min_cut.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

namespace npuc {
namespace {

TEST(MinCut, IsAsCheapAsTheBestOfAllCuts) {
  struct Edge {
    int from;
    int to;
    int64_t cost;
  };
  constexpr int kVertices = 9;
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    MinCut cut;
    for (int vertex = 2; vertex < kVertices; ++vertex) cut.add_vertex();
    std::vector<Edge> edges(25);
    for (Edge& edge : edges) {
      edge = {static_cast<int>(random() % kVertices), static_cast<int>(random() % kVertices),
              static_cast<int64_t>(random() % 9)};
      cut.add_edge(edge.from, edge.to, edge.cost);
    }
    const auto cost_of = [&](unsigned source_side) {
      int64_t total = 0;
      for (const Edge& edge : edges) total += (source_side >> edge.from & ~(source_side >> edge.to) & 1U) * edge.cost;
      return total;
    };
    int64_t best = MinCut::kUncuttable;
    for (unsigned free = 0; free < 1U << (kVertices - 2); ++free) best = std::min(best, cost_of(free << 2U | 1U));

    const std::vector<bool> sides = cut.solve();
    unsigned found = 0;
    for (int vertex = 0; vertex < kVertices; ++vertex) found |= (sides[vertex] ? 1U : 0U) << vertex;
    EXPECT_EQ(found & 3U, 1U);
    EXPECT_EQ(cost_of(found), best);
  }
}

}  // namespace
}  // namespace npuc
