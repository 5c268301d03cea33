#include "quant/calibrate/response.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/ir/ops/elementwise.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::calibrate {
namespace {

constexpr size_t kMostOps = 4;

// Only functions with a bounded slope, for which a small error in gives a small error out.
bool is_activation(const Op& op) {
  using enum ops::Unary::Kind;
  constexpr std::array kKinds = {kSigmoid, kTanh,      kGelu, kGeluTanh, kHardSwish,   kSoftplus, kSoftsign,
                                 kMish,    kLeakyRelu, kElu,  kCelu,     kHardSigmoid, kSelu};
  if (const auto* unary = op.get_if<ops::Unary>())
    return std::find(kKinds.begin(), kKinds.end(), unary->kind) != kKinds.end();
  const auto* binary = op.get_if<ops::Binary>();
  return op.is<ops::Clamp>() || (binary != nullptr && binary->kind == ops::Binary::Kind::kMul);
}

}  // namespace

std::vector<float> response_to(const Graph& graph, ValueId value, const std::vector<float>& numbers) {
  const Types line = {{DataType::kFloat32, {std::ssize(numbers)}}};
  std::map<ValueId, Tensor> known = {{value, Tensor::of(line[0].shape, numbers)}};
  std::set<NodeId> waiting;  // In a compacted graph, the lowest id comes first.
  for (size_t count = 0; count < kMostOps && !graph.is_output(value); ++count) {
    for (const Use use : graph.uses(value)) waiting.insert(use.node);
    if (waiting.empty()) break;
    const Node& node = graph.node(waiting.extract(waiting.begin()).value());
    const auto is_known = [&](ValueId input) { return known.contains(input); };
    if (!is_activation(node.op) || !std::all_of(node.inputs.begin(), node.inputs.end(), is_known)) break;
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(known.at(input));
    if (node.inputs.size() == 2 && node.input(0) == node.input(1)) break;  // A square has no bound on its slope.
    value = node.output();
    known[value] = kernels::evaluate(node.op, inputs, line)[0];
    if (waiting.empty()) return known[value].to_floats();
  }
  return numbers;
}

}  // namespace npuc::calibrate
