#include "core/rewrite/axis_sweep.h"

#include <algorithm>

#include "core/ir/ops/movement.h"
#include "core/rewrite/min_cut.h"
#include "core/rewrite/views.h"

namespace npuc {
namespace {

// Whether the operand's axes change with the node's. One element broadcasts in any form.
bool operand_follows(const Graph& graph, const Node& node, size_t slot) {
  const TensorType& type = graph.type(node.input(slot));
  if (node.op.is_elementwise()) return type.elements() != 1 || type.rank() == graph.type(node.output()).rank();
  return slot == 0 || node.op.all_inputs_alike();
}

bool can_follow(const Graph& graph, const Node& node, const AxisChange& change) {
  const Signature signature = graph.signature(node);
  if (signature.outputs.size() != 1 || signature.outputs[0].rank() != change.old_rank()) return false;
  if (!node.op.is_elementwise() && signature.inputs[0].rank() != change.old_rank()) return false;
  return node.op.follow(change, signature.inputs).has_value();
}

// Whether the node is the view that makes the change, or with `undoing` the one that takes it back.
bool is_view_of(const Graph& graph, const Node& node, const AxisChange& change, bool undoing) {
  if (!is_pure_view(graph, node)) return false;
  if (const auto* transpose = node.op.get_if<ops::Transpose>()) {
    return change.is_permutation() &&
           transpose->permutation == (undoing ? inverse(change.sources()) : change.sources());
  }
  const Shape& original = graph.shape(undoing ? node.output() : node.input());
  const Shape& changed = graph.shape(undoing ? node.input() : node.output());
  return !change.is_permutation() && std::ssize(original) == change.old_rank() && change.apply(original, 1) == changed;
}

class CutBuilder {
 public:
  CutBuilder(const Graph& graph, const AxisChange& change, const SweepOptions& options)
      : graph_(graph), change_(change), options_(options), vertices_(graph.node_count(), original()) {}

  std::vector<NodeId> choose() {
    std::vector<NodeId> free;
    for (const NodeId id : graph_.sorted_nodes()) {
      const Node& node = graph_.node(id);
      if (!can_follow(graph_, node, change_) || (options_.may_change && !options_.may_change(graph_, node))) continue;
      vertices_[index_of(id)] = cut_.add_vertex();
      free.push_back(id);
    }
    if (free.empty()) return {};
    for (size_t index = 0; index < graph_.value_count(); ++index) add_costs(static_cast<ValueId>(index));
    const std::vector<bool> on_source_side = cut_.solve();
    std::erase_if(free, [&](NodeId id) { return on_source_side[vertices_[index_of(id)]] == options_.prefer_changed; });
    return free;
  }

 private:
  using Vertices = std::vector<MinCut::Vertex>;

  // MinCut puts as few vertices as it can on the source's side, so the source stands for the form that is not
  // preferred.
  MinCut::Vertex original() const { return options_.prefer_changed ? MinCut::kSource : MinCut::kSink; }
  MinCut::Vertex changed() const { return options_.prefer_changed ? MinCut::kSink : MinCut::kSource; }

  // Costs this much if `a` is changed and `b` is not.
  void add_edge(MinCut::Vertex a, MinCut::Vertex b, int64_t cost) {
    cut_.add_edge(options_.prefer_changed ? b : a, options_.prefer_changed ? a : b, cost);
  }

  // One view serves all readers of a form, so each form is paid for once, through a vertex of its own.
  void pay_if_changed_form_is_missing(MinCut::Vertex writer, const Vertices& readers, int64_t cost) {
    const MinCut::Vertex wanted = cut_.add_vertex();
    for (const MinCut::Vertex reader : readers) add_edge(reader, wanted, MinCut::kUncuttable);
    add_edge(wanted, writer, cost);
  }

  void pay_if_original_form_is_missing(MinCut::Vertex writer, const Vertices& readers, int64_t cost) {
    const MinCut::Vertex unwanted = cut_.add_vertex();
    for (const MinCut::Vertex reader : readers) add_edge(unwanted, reader, MinCut::kUncuttable);
    add_edge(writer, unwanted, cost);
  }

  // Whether the node is a view of the kind that the sweep adds. It merges with an added one, so it takes either form at
  // no cost.
  bool merges(const Node& node) const {
    return is_pure_view(graph_, node) && node.op.is<ops::Transpose>() == change_.is_permutation();
  }

  Vertices readers_of(ValueId value) const {
    Vertices readers;
    if (graph_.is_output(value)) readers.push_back(original());
    for (const Use& use : graph_.uses(value)) {
      const Node& reader = graph_.node(use.node);
      if (is_view_of(graph_, reader, change_, false)) {
        readers.push_back(changed());
      } else if (!merges(reader) && !(options_.absorbs_view && options_.absorbs_view(graph_, reader))) {
        readers.push_back(operand_follows(graph_, reader, use.slot) ? vertices_[index_of(use.node)] : original());
      }
    }
    return readers;
  }

  void add_costs(ValueId value) {
    const TensorType& type = graph_.type(value);
    if (graph_.constant(value) != nullptr || type.rank() > change_.old_rank()) return;
    const Vertices readers = readers_of(value);
    const int64_t cost = view_cost({type.dtype, padded_to_rank(type.shape, change_.old_rank())}, change_);
    const Node* producer = graph_.producer(value);
    if (type.rank() < change_.old_rank() || producer == nullptr) {
      pay_if_changed_form_is_missing(original(), readers, cost);
    } else if (is_view_of(graph_, *producer, change_, true)) {
      pay_if_original_form_is_missing(changed(), readers, cost);
    } else {
      // If the producer is itself a view that merges, each form that is read costs one view.
      const MinCut::Vertex writer = vertices_[index_of(producer->id)];
      pay_if_changed_form_is_missing(writer, readers, cost);
      pay_if_original_form_is_missing(merges(*producer) ? changed() : writer, readers, cost);
    }
  }

  const Graph& graph_;
  const AxisChange& change_;
  const SweepOptions& options_;
  MinCut cut_;
  Vertices vertices_;  // By node.
};

}  // namespace

int64_t view_cost(const TensorType& input, const AxisChange& change) {
  constexpr int64_t kPerView = int64_t{1} << 38;
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  if (change.is_permutation() && keeps_memory_order(input.shape, change.sources())) return 1;
  return kPerView + std::min(input.bytes(), kMostBytes);
}

std::vector<NodeId> choose_nodes_to_change(const Graph& graph, const AxisChange& change, const SweepOptions& options) {
  return CutBuilder(graph, change, options).choose();
}

void change_nodes(Graph& graph, const AxisChange& change, const std::vector<NodeId>& nodes) {
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const Signature signature = graph.signature(node);
    Patch patch(graph, node);
    std::vector<ValueId> inputs = node.inputs;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (!operand_follows(graph, node, slot)) continue;
      const ValueId full = patch.reshape(inputs[slot], padded_to_rank(signature.inputs[slot].shape, change.old_rank()));
      inputs[slot] = patch.change_axes(full, change);
    }
    const TensorType& wanted = signature.outputs[0];
    const std::optional<Op> op = node.op.follow(change, signature.inputs);
    if (!op) fail("internal error: {} cannot change its axes", describe(node));
    const ValueId result = patch.add(*op, std::move(inputs), change.apply(wanted).encoding);
    const ValueId restored = change.is_permutation() ? patch.transpose(result, inverse(change.sources()))
                                                     : patch.add(ops::Reshape{wanted.shape}, {result}, wanted.encoding);
    std::move(patch.replace(node.output(), restored)).apply(graph);
  }
}

}  // namespace npuc
