#include "core/rewrite/provenance.h"

#include <algorithm>
#include <span>

#include "core/ir/ops/movement.h"

namespace npuc {
namespace {

enum class Direction : uint8_t { kForward, kBackward };

// A tensor that many Q/DQ pairs or copies led to has all their names. Looking only at the first few keeps the time
// linear.
constexpr size_t kFewOrigins = 16;

bool has_a_named_view(const Graph& graph, ValueId value, const Op& like) {
  const auto& uses = graph.uses(value);
  return std::any_of(uses.rbegin(), uses.rend(), [&](Use use) {
    const Node& reader = graph.node(use.node);
    return reader.op.name() == like.name() && graph.origins(reader.output()).size() >= kFewOrigins;
  });
}

// A view that requantizes rounds and clips once more, and so no longer holds the same tensor.
bool stores_alike(const TensorType& a, const TensorType& b) {
  const bool is_per_tensor = a.encoding && a.encoding->is_per_tensor();
  return a.dtype == b.dtype && (!is_per_tensor || a.encoding == b.encoding);
}

void trace(Graph& graph, const Node& node, Direction direction, size_t first_value) {
  const auto* transpose = node.op.get_if<ops::Transpose>();
  if (transpose == nullptr && !node.op.is<ops::Reshape>()) return;
  const bool forward = direction == Direction::kForward;
  const ValueId from = forward ? node.input() : node.output();
  const ValueId to = forward ? node.output() : node.input();
  if (index_of(to) < first_value || !graph.origins(to).empty() || !stores_alike(graph.type(from), graph.type(to)))
    return;

  std::span<const Origin> origins = graph.origins(from);
  if (forward && origins.size() > kFewOrigins && has_a_named_view(graph, from, node.op))
    origins = origins.first(kFewOrigins);  // One view with every name is enough.
  for (const Origin& origin : origins) {
    if (transpose != nullptr) {
      const Ints& permutation = transpose->permutation;
      graph.add_origin(to, origin.after(AxisChange::permutation(forward ? permutation : inverse(permutation))));
    } else if (origin.permutation.empty()) {
      graph.add_origin(to, origin);
    }
  }
}

}  // namespace

void copy_origins(Graph& graph, ValueId from, ValueId to) {
  if (from == to) return;
  // Only the first few origins are checked for a duplicate, since a later one does no harm.
  for (const Origin& origin : graph.origins(from)) {
    const std::vector<Origin>& known = graph.origins(to);
    bool is_known = false;
    for (size_t i = 0; i < known.size() && i < kFewOrigins; ++i) is_known = is_known || known[i].name == origin.name;
    if (!is_known) graph.add_origin(to, origin);
  }
}

void trace_origins_through_views(Graph& graph, size_t first_node, size_t first_value) {
  for (size_t index = graph.node_count(); index-- > first_node;) {
    trace(graph, graph.node(static_cast<NodeId>(index)), Direction::kBackward, first_value);
  }
  for (size_t index = first_node; index < graph.node_count(); ++index) {
    trace(graph, graph.node(static_cast<NodeId>(index)), Direction::kForward, first_value);
  }
}

}  // namespace npuc
