#include "validate/nodes.h"

#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"

namespace npuc::validation {

bool is_view(const Node& node) { return node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>(); }

bool multiplies(const Node& node) { return ops::is_weighted(node.op) || node.op.is<ops::MatMul>(); }

const Node* sole_reader_past_views(const Graph& graph, ValueId value) {
  const Node* reader = graph.sole_reader(value);
  while (reader != nullptr && is_view(*reader)) reader = graph.sole_reader(reader->output());
  return reader;
}

}  // namespace npuc::validation
