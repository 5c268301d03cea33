// Minimizes the graph's Transposes. For each permutation in the graph, the axis sweep (core/rewrite/axis_sweep.h) finds
// which ops should work on the permuted form. A change is kept if the tidied graph is really cheaper, and this repeats
// until no change is. Exact.

#include <set>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/rewrite/axis_sweep.h"
#include "core/rewrite/views.h"
#include "delegate/rewrites.h"
#include "delegate/target/legality.h"

namespace npuc::delegate {
namespace {

void tidy(Graph& graph) {
  std::vector<Pass> passes = view_passes();
  passes.push_back(rewrite_pass("fold-transpose-into-linear", fold_transpose_into_linear));
  Report ignored;
  PassRunner(ignored).settle(passes, graph);
}

struct Survey {
  int64_t cost = 0;
  std::set<Ints> permutations;  // With their inverses.
};

Survey survey(const Graph& graph) {
  Survey result;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const auto* transpose = node.op.get_if<ops::Transpose>();
    if (transpose == nullptr || is_identity(transpose->permutation)) continue;
    result.cost += view_cost(graph.type(node.input()), AxisChange::permutation(transpose->permutation));
    result.permutations.insert({transpose->permutation, inverse(transpose->permutation)});
  }
  return result;
}

// Whether the change keeps a legal node legal. A few rules depend on the order of the axes, and saving a Transpose is
// never worth a CPU fallback.
bool stays_legal(const Graph& graph, const Node& node, const AxisChange& change, const Target& target) {
  const auto* binary = node.op.get_if<ops::Binary>();
  if (node.op.is_elementwise() && (binary == nullptr || binary->kind != ops::Binary::Kind::kPrelu)) return true;
  if (!violations(target, graph, node).empty()) return true;

  Graph trial;
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) {
    const Tensor* constant = graph.constant(input);
    inputs.push_back(constant != nullptr ? trial.add_constant(*constant)
                                         : trial.add_input(std::to_string(inputs.size()), graph.type(input)));
  }
  trial.add_output("result", trial.add(node.op, std::move(inputs), {}, graph.encoding(node.output())));
  change_nodes(trial, change, trial.sorted_nodes());
  tidy(trial);
  const Node& restoring = *trial.producer(trial.outputs()[0].value);
  return violations(target, trial, *trial.producer(restoring.input())).empty();
}

}  // namespace

bool cancel_transposes(Graph& graph, const Target& target) {
  Survey best = survey(graph);
  if (best.permutations.empty()) return false;
  tidy(graph);
  best = survey(graph);
  for (bool improved = true; improved;) {
    improved = false;
    for (const Ints& permutation : std::set<Ints>(best.permutations)) {
      const AxisChange change = AxisChange::permutation(permutation);
      const SweepOptions options{
          .may_change = [&](const Graph& current,
                            const Node& node) { return stays_legal(current, node, change, target); },
          .absorbs_view = [&](const Graph& current,
                              const Node& node) { return permutation[0] == 0 && flattens_into_linear(current, node); },
      };
      const std::vector<NodeId> nodes = choose_nodes_to_change(graph, change, options);
      if (nodes.empty()) continue;
      Graph trial = graph;
      change_nodes(trial, change, nodes);
      tidy(trial);
      if (Survey found = survey(trial); found.cost < best.cost) {
        graph = std::move(trial);
        best = std::move(found);
        improved = true;
      }
    }
  }
  return true;
}

}  // namespace npuc::delegate
