#pragma once

#include "core/rewrite/pass.h"

// The algebra of Reshape and Transpose, which several stages need to tidy up after themselves. All of it is exact.
namespace npuc {

// Whether the node is a Reshape or Transpose that leaves the stored values alone.
bool is_pure_view(const Graph& graph, const Node& node);

// The value's producer, if that is a pure view of this kind.
template <OpStruct View>
const Node* pure_view_behind(const Graph& graph, ValueId value) {
  const Node* producer = graph.producer_if<View>(value);
  return producer != nullptr && is_pure_view(graph, *producer) ? producer : nullptr;
}

// Two Reshapes, or two Transposes, become one or none.
RewriteResult merge_views(const Graph& graph, const Node& node);

// Equal views or conversions of one value become one.
RewriteResult merge_duplicates(const Graph& graph, const Node& node);

// A view of a constant becomes a constant, which keeps its stored values.
RewriteResult fold_constant_view(const Graph& graph, const Node& node);

// The three above, in an order that transposes a shared constant once.
std::vector<Pass> view_passes();

}  // namespace npuc
