#include "quant/quant.h"

#include "core/ir/ops/conversion.h"
#include "core/rewrite/provenance.h"
#include "core/rewrite/views.h"
#include "quant/rewrites.h"
#include "quant/unsigned_activations.h"

namespace npuc {
namespace {

// An input that is only ever read under one encoding has that encoding, and so has an output of bare integers.
bool move_encodings_to_edges(Graph& graph, Report& /*report*/) {
  bool changed = false;
  for (size_t port = 0; port < graph.inputs().size(); ++port) {
    const ValueId bare = graph.inputs()[port].value;
    const Node* reader = graph.sole_reader(bare);
    if (reader == nullptr || !reader->op.is<ops::Reinterpret>()) continue;
    const ValueId encoded = graph.replace_input(port, graph.type(reader->output()));
    copy_origins(graph, reader->output(), encoded);
    graph.replace_uses(reader->output(), encoded);
    changed = true;
  }
  for (size_t port = 0; port < graph.outputs().size(); ++port) {
    if (const Node* producer = graph.producer_if<ops::Reinterpret>(graph.outputs()[port].value)) {
      graph.set_output(port, producer->input());
      changed = true;
    }
  }
  return changed;
}

RewriteResult fold_constant_convert(const Graph& graph, const Node& node) {
  const Tensor* constant = node.op.is<ops::Convert>() ? graph.constant(node.input()) : nullptr;
  if (constant == nullptr) return kNoMatch;
  Patch patch(graph, node);
  const Tensor converted = Tensor::from_floats(graph.type(node.output()), constant->to_floats());
  return patch.replace(node.output(), patch.constant(converted, graph.value_name(node.input())));
}

// So that the tensor after a Quantize can be compared with the float model's tensor before it.
void name_quantized_copies(Graph& graph) {
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is<ops::Convert>() && !graph.encoding(node.input())) copy_origins(graph, node.input(), node.output());
  }
}

}  // namespace

std::vector<Pass> encoding_passes(const Target& target) {
  using enum Pass::Role;
  const Pass merge = rewrite_pass("merge-duplicates", merge_duplicates, kRequired);
  const Pass fold = rewrite_pass("fold-constant-converts", fold_constant_convert, kRequired);
  const auto repair_wide_operand = [target](const Graph& graph, const Node& node) {
    return quant::repair_wide_operand(graph, node, target);
  };
  return {
      {"encodings-to-edges", move_encodings_to_edges, kRepair},
      rewrite_pass("encode-exact-constants", quant::encode_exact_constants),
      rewrite_pass("split-mixed-ops", quant::split_mixed_op, kRequired),
      {"unsigned-activations", quant::make_activations_unsigned, kRequired},
      merge,
      fold,
      rewrite_pass("split-requantizing-views", quant::split_requantizing_view, kRequired),
      merge,
      fold,
      rewrite_pass("match-widths", quant::match_widths, kRequired),
      rewrite_pass("move-slope-last", quant::move_slope_last),
      rewrite_pass("fold-constant-views", fold_constant_view, kRequired),
      rewrite_pass("fixed-output", quant::repair_fixed_output, kRepair),
      rewrite_pass("narrow-operand", repair_wide_operand, kRepair),
      rewrite_pass("symmetric-operand", quant::repair_asymmetric_operand, kRepair),
      rewrite_pass("bias", quant::repair_bias, kRepair),  // After all that may change an input's scale.
      merge,
      fold,
  };
}

void legalize_encodings(Graph& graph, PassRunner& runner, const Target& target) {
  runner.run_once(encoding_passes(target), graph);
  name_quantized_copies(graph);
}

}  // namespace npuc
