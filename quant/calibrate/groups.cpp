#include "quant/calibrate/groups.h"

#include <algorithm>
#include <numeric>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "quant/encodings.h"

namespace npuc::calibrate {
namespace {

// A step this much coarser costs as much as rounding twice.
constexpr float kWorthSharing = 1.41F;

bool needs_encoding(const Graph& graph, ValueId value) {
  return graph.type(value).dtype == DataType::kFloat32 && (graph.is_input(value) || graph.producer(value) != nullptr);
}

bool is_plain_scatter(const Op& op) {
  const auto* scatter = op.get_if<ops::ScatterElements>();
  return scatter != nullptr && scatter->reduction == ops::ScatterReduction::kNone;
}

bool picks_from(const Node& node, size_t slot) {
  if (is_plain_scatter(node.op)) return slot != 1;
  return (node.op.selects_values() || node.op.is<ops::TopK>()) && slot < quant::selected_inputs(node);
}

// Matches Where(IsNaN(p), 0, p), which is removed once p is quantized.
bool is_nan_guard(const Graph& graph, const Node& node) {
  const Node* test = node.op.is<ops::Select>() ? graph.producer_if<ops::Unary>(node.input(0)) : nullptr;
  return test != nullptr && test->op.get<ops::Unary>().kind == ops::Unary::Kind::kIsNan &&
         test->input() == node.input(2);
}

class Sets {
 public:
  Sets(const Graph& graph, const Statistics& statistics) : graph_(graph), sets_(graph.value_count()) {
    for (size_t index = 0; index < sets_.size(); ++index) {
      Set& set = sets_[index];
      set.parent = index;
      const Node* producer = graph.producer(static_cast<ValueId>(index));
      if (producer != nullptr && has_fixed_output(*producer)) set.fixed_by = producer->id;
      if (statistics.values.empty()) continue;
      set.below = statistics.values[index].below.peaks.largest;
      set.above = statistics.values[index].above.peaks.largest;
      if (set.below + set.above > 0 && !(producer != nullptr && producer->op.selects_values()))
        set.narrowest = set.below + set.above;
    }
  }

  size_t find(ValueId value) {
    size_t index = index_of(value);
    while (sets_[index].parent != index) index = sets_[index].parent = sets_[sets_[index].parent].parent;
    return index;
  }

  std::optional<NodeId> fixed_by(ValueId value) { return sets_[find(value)].fixed_by; }

  bool are_alike(ValueId a, ValueId b) {
    const Set both = united(sets_[find(a)], sets_[find(b)]);
    return both.below + both.above <= kWorthSharing * both.narrowest;
  }

  bool is_dwarfed_by(ValueId part, ValueId whole) {
    const auto width = [&](ValueId value) { return sets_[find(value)].below + sets_[find(value)].above; };
    return width(part) > 0 && width(whole) > kUnlikeRanges * width(part);
  }

  void unite(ValueId a, ValueId b) {
    if (!needs_encoding(graph_, a) || !needs_encoding(graph_, b)) return;
    const size_t kept = find(a);
    const size_t other = find(b);
    sets_[kept] = united(sets_[kept], sets_[other]);
    sets_[other].parent = kept;
  }

 private:
  struct Set {
    size_t parent = 0;
    float below = 0;
    float above = 0;
    float narrowest = ops::Bounds::kInfinity;
    std::optional<NodeId> fixed_by;
  };

  static Set united(const Set& a, const Set& b) {
    return {a.parent, std::max(a.below, b.below), std::max(a.above, b.above), std::min(a.narrowest, b.narrowest),
            a.fixed_by ? a.fixed_by : b.fixed_by};
  }

  const Graph& graph_;
  std::vector<Set> sets_;
};

// An op with several sources can requantize, so each shares its encoding only if that loses nothing.
void join_sources(const Graph& graph, const Node& node, Sets& sets) {
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const ValueId input = node.input(slot);
    if (!picks_from(node, slot) || sets.fixed_by(input)) continue;
    const Node* producer = graph.producer(input);
    const bool is_made_for_it = graph.sole_reader(input) != nullptr &&
                                (producer == nullptr || !picks_from(*producer, 0)) &&
                                !sets.is_dwarfed_by(input, node.output());
    if (is_plain_scatter(node.op) || is_made_for_it || sets.are_alike(node.output(), input))
      sets.unite(node.output(), input);
  }
}

}  // namespace

bool takes_part_of_an_input(const Graph& graph, const Node& node) {
  const auto takes_part = [&](const Node& each) {
    return each.op.is<ops::Slice>() || (each.op.is<ops::Gather>() && graph.constant(each.input(1)) != nullptr);
  };
  const Node* step = &node;
  for (; takes_part(*step); step = graph.producer(behind_views(graph, step->input()))) {
    const ValueId whole = behind_views(graph, step->input());
    if (graph.producer(whole) == nullptr) return graph.is_input(whole);
  }
  return false;
}

bool is_table(const Node& node, size_t slot) { return picks_from(node, slot) && !node.op.is<ops::Concat>(); }

Groups::Groups(const Graph& graph, const Statistics& statistics, const Samples& samples,
               const std::vector<ValueId>& twins)
    : by_value_(graph.value_count()) {
  Sets sets(graph, statistics);
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    if (node.op.is<ops::Concat>() || is_plain_scatter(node.op)) {
      join_sources(graph, node, sets);
    } else if (takes_part_of_an_input(graph, node) && sets.is_dwarfed_by(node.output(), node.input())) {
      continue;
    } else if (is_nan_guard(graph, node)) {
      sets.unite(node.input(2), node.output());
    } else if (picks_from(node, 0) || (node.op.is<ops::Clamp>() && !sets.fixed_by(node.input()) &&
                                       graph.sole_reader(node.input()) != nullptr)) {
      sets.unite(node.input(), node.output());
    }
  }
  for (size_t index = 0; index < twins.size(); ++index) sets.unite(twins[index], static_cast<ValueId>(index));
  std::vector<StatePorts> state;
  for (size_t entry = 0, entries = samples.by_entry.size(); entry < entries; ++entry) {
    for (const auto [output, input] : samples.state)
      state.push_back({output * entries + entry, input * entries + entry});
  }
  for (const StatePorts& ports : state) {
    const ValueId input = graph.inputs()[ports.input].value;
    sets.unite(graph.outputs()[ports.output].value, input);
  }

  for (size_t index = 0; index < graph.value_count(); ++index) {
    const auto value = static_cast<ValueId>(index);
    if (!needs_encoding(graph, value)) continue;
    std::optional<size_t>& group = by_value_[sets.find(value)];
    if (!group) {
      group = size();
      emplace_back().fixed_by = sets.fixed_by(value);
    }
    by_value_[index] = group;
    at(*group).values.push_back(value);
  }
  for (const StatePorts& ports : state) {
    if (const std::optional<size_t> group = index_for(graph.inputs()[ports.input].value)) at(*group).is_state = true;
  }
  for (Group& group : *this) {
    for (const ValueId value : group.values) {
      const std::span<const Use> uses = graph.uses(value);
      const auto leaves = [&](Use use) { return !passes_on(graph.node(use.node), use.slot); };
      if (graph.is_output(value) || std::any_of(uses.begin(), uses.end(), leaves)) group.exits.push_back(value);
      const Node* producer = graph.producer(value);
      group.is_fed = group.is_fed || producer == nullptr || producer->op.is<ops::Cast>();
      for (size_t slot = 0; producer != nullptr && slot < producer->inputs.size(); ++slot) {
        if (is_table(*producer, slot) && graph.constant(producer->input(slot)) != nullptr)
          group.tables.push_back(producer->input(slot));
      }
    }
  }
}

bool Groups::passes_on(const Node& node, size_t slot) const {
  const std::optional<size_t> group = index_for(node.input(slot));
  // TopK ranks all that it reads, so none of that may saturate.
  const bool selects = (picks_from(node, slot) && !node.op.is<ops::TopK>()) || node.op.is<ops::Clamp>();
  return selects && group && group == index_for(node.output());
}

}  // namespace npuc::calibrate
