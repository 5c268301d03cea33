#include "quant/calibrate/masks.h"

#include <cmath>
#include <map>
#include <set>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/reduction.h"
#include "core/support/text.h"
#include "quant/calibrate/plan.h"
#include "quant/calibrate/rows.h"
#include "quant/calibrate/runner.h"

namespace npuc::calibrate {
namespace {

constexpr float kHuge = 1e4F;  // BERT's, the smallest mask in common use.
constexpr float kSameProbability = 1e-6F;

struct Masks {
  std::vector<Use> constants;
  std::vector<size_t> inputs;  // Ports.
  std::set<NodeId> flatteners;
  std::set<size_t> huge_above;  // The inputs that also need an upper bound.
};

bool is_huge(const Tensor& tensor) {
  if (tensor.type.dtype != DataType::kFloat32) return false;
  const std::span<const float> values = tensor.values<float>();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::abs(value) >= kHuge; });
}

bool carries_a_mask(const Op& op, size_t slot) {
  using enum ops::Binary::Kind;
  if (const auto* binary = op.get_if<ops::Binary>()) {
    const ops::Binary::Kind kind = binary->kind;
    return kind == kAdd || kind == kSub || kind == kMul || kind == kMin || kind == kMax || (kind == kDiv && slot == 0);
  }
  if (const auto* cast = op.get_if<ops::Cast>()) return is_float(cast->to);
  return op.selects_values() || op.is<ops::Select>() || op.is<ops::Clamp>();
}

bool flattens(const Op& op) {
  using enum ops::Unary::Kind;
  const auto* unary = op.get_if<ops::Unary>();
  if (unary != nullptr) return unary->kind == kSigmoid || unary->kind == kTanh || unary->kind == kHardSigmoid;
  return op.is<ops::Softmax>() && !op.get<ops::Softmax>().log;
}

// The saturating ops (Softmax, Sigmoid, Tanh, HardSigmoid) that these uses reach. Empty if the values also go
// elsewhere.
std::set<NodeId> flatteners_reached(const Graph& graph, std::vector<Use> pending) {
  std::set<NodeId> flatteners;
  std::set<NodeId> seen;
  while (!pending.empty()) {
    const Use use = pending.back();
    pending.pop_back();
    const Node& node = graph.node(use.node);
    if (flattens(node.op)) {
      flatteners.insert(node.id);
    } else if (!carries_a_mask(node.op, use.slot) || graph.is_output(node.output())) {
      return {};
    } else if (seen.insert(node.id).second) {
      pending.insert(pending.end(), graph.uses(node.output()).begin(), graph.uses(node.output()).end());
    }
  }
  return flatteners;
}

Masks find_masks(const Graph& graph, const Samples& samples) {
  Masks masks;
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    for (uint32_t slot = 0; slot < node.inputs.size(); ++slot) {
      const Tensor* constant = graph.constant(node.input(slot));
      if (constant == nullptr || !carries_a_mask(node.op, slot) || !is_huge(*constant)) continue;
      std::set<NodeId> reached = flatteners_reached(graph, {{id, slot}});
      if (!reached.empty()) masks.constants.push_back({id, slot});
      masks.flatteners.merge(reached);
    }
  }
  for (size_t port = 0; port < graph.inputs().size(); ++port) {
    const ValueId input = graph.inputs()[port].value;
    if (graph.type(input).dtype != DataType::kFloat32 || graph.is_output(input)) continue;
    std::set<NodeId> reached = flatteners_reached(graph, {graph.uses(input).begin(), graph.uses(input).end()});
    if (reached.empty()) continue;
    bool is_mask = false;
    samples.read([&](const Sample& sample) {
      is_mask = is_mask || is_huge(sample.inputs[port]);
      if (std::ranges::any_of(sample.inputs[port].values<float>(), [](float value) { return value >= kHuge; }))
        masks.huge_above.insert(port);
    });
    if (!is_mask) continue;
    masks.inputs.push_back(port);
    masks.flatteners.merge(reached);
  }
  return masks;
}

// Every id stays valid.
Graph with_masks_clamped(Graph graph, const Masks& masks, float limit) {
  for (const Use use : masks.constants) {
    const ValueId mask = graph.node(use.node).input(use.slot);
    std::vector<float> values = graph.constant(mask)->to_floats();
    for (float& value : values) value = std::abs(value) >= kHuge ? std::copysign(limit, value) : value;
    graph.set_input(use, graph.add_constant(Tensor::of(graph.shape(mask), values), graph.value_name(mask)));
  }
  for (const size_t port : masks.inputs) {
    const Port input = graph.inputs()[port];
    const std::vector<Use> uses(graph.uses(input.value).begin(), graph.uses(input.value).end());
    ops::Clamp clamp{{.min = -limit}};
    if (masks.huge_above.contains(port)) clamp.bounds.max = limit;
    const ValueId clamped = graph.add(clamp, {input.value}, {input.name});
    for (const Use use : uses) graph.set_input(use, clamped);
  }
  return graph;
}

struct Trial {
  bool is_same = true;
  int64_t hidden_rows = 0;  // A row that is masked whole has no meaning to keep.
};

Trial compare_flatteners(const Graph& graph, const Graph& clamped, const Masks& masks, const Samples& samples) {
  if (samples.count() == 0) return {};  // Only other shapes have samples.
  Runner before(graph, samples, Runner::Use::kWatching);
  Runner after(clamped, samples, Runner::Use::kWatching);
  const auto is_flattener = [&](const Node* node) { return node != nullptr && masks.flatteners.contains(node->id); };
  Trial total;
  for_each_sample(samples, [&](const Sample& sample) -> Merge {
    std::map<NodeId, Tensor> scores;
    std::map<ValueId, Tensor> expected;
    before.run(sample, {[&](ValueId value, const Tensor& tensor) {
                          if (is_flattener(graph.producer(value))) expected.emplace(value, tensor);
                        },
                        [&](NodeId node, const Tensor& tensor) {
                          if (masks.flatteners.contains(node)) scores.emplace(node, tensor);
                        }});
    Trial trial;
    const auto compare = [&](ValueId value, const Tensor& tensor) {
      const Node* node = clamped.producer(value);
      if (!is_flattener(node) || !scores.contains(node->id)) return;
      const std::vector<float> logits = scores.at(node->id).to_floats();
      const std::vector<float> wanted = expected.at(value).to_floats();
      const std::vector<float> found = tensor.to_floats();
      const auto* softmax = node->op.get_if<ops::Softmax>();
      const Rows rows = softmax != nullptr ? Rows(tensor.type.shape, softmax->axis) : Rows({std::ssize(found)}, 0);
      for (int64_t row = 0; row < rows.count(); ++row) {
        if (softmax != nullptr && rows.peak(logits, row) <= -kHuge / 2) {
          ++trial.hidden_rows;
          continue;
        }
        for (int64_t i = 0; i < rows.length(); ++i) {
          if (std::abs(wanted[rows.offset(row, i)] - found[rows.offset(row, i)]) > kSameProbability)
            trial.is_same = false;
        }
      }
    };
    after.run(sample, {compare});
    return [&total, trial] { total = {total.is_same && trial.is_same, total.hidden_rows + trial.hidden_rows}; };
  });
  return total;
}

}  // namespace

void clamp_masks(Graph& graph, const Samples& samples, Report& report) {
  const Masks masks = find_masks(graph, samples);
  if (masks.flatteners.empty()) return;
  Sources sources;
  for (const Use use : masks.constants) sources.push_back(layer_name(graph.node(use.node)));
  for (const size_t port : masks.inputs) sources.push_back(graph.inputs()[port].name);

  const bool is_attention =
      std::ranges::any_of(masks.flatteners, [&](NodeId id) { return graph.node(id).op.is<ops::Softmax>(); });
  for (const float limit : {100.0F, 1000.0F}) {
    // Trying half the limit leaves a margin for data that is not among the samples.
    const Trial trial = compare_flatteners(graph, with_masks_clamped(graph, masks, limit / 2), masks, samples);
    if (!trial.is_same) continue;
    graph = with_masks_clamped(graph, masks, limit);
    graph.compact();
    for (const std::string& source : sources) {
      report.push_back(
          {Remark::Kind::kRewrite,
           "clamp-mask",
           {source},
           is_attention
               ? fmt::format("an attention mask was clamped to -{}, which changes no Softmax", limit)
               : fmt::format("a huge value was clamped to {}, where the function that reads it is flat", limit)});
    }
    if (trial.hidden_rows > 0) {
      report.push_back({Remark::Kind::kWarning, "clamp-mask", sources,
                        fmt::format("in the samples, the mask hides all of {} of a Softmax; there the result now "
                                    "follows the scores",
                                    count_of(trial.hidden_rows, "row"))});
    }
    return;
  }
  if (!is_attention) return;
  report.push_back({Remark::Kind::kWarning, "clamp-mask", sources,
                    "an attention mask was left as it is, since clamping it would change a Softmax"});
}

}  // namespace npuc::calibrate
