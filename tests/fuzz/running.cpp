#include "tests/fuzz/running.h"

#include <algorithm>

#include "api/pipeline/seeded_input.h"
#include "api/runtime/internal.h"
#include "core/ir/footprint.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "npuc/session.h"
#include "tests/fuzz/targets.h"

namespace npuc::fuzz {
namespace {

bool computes_in_float(const Graph& graph) {
  const auto is_real = [](const TensorType& type) { return is_float(type.dtype); };
  return std::ranges::any_of(graph.sorted_nodes(), [&](NodeId id) {
    const Signature types = graph.signature(graph.node(id));
    return !graph.node(id).op.is<ops::Convert>() && std::ranges::any_of(types.outputs, is_real);
  });
}

// A CPU that lacks the instruction set takes the best that it has.
Session tuned_session(const CompiledModel& model, size_t variant, Precision precision) {
  constexpr std::array kKernels = {"portable", "avx2", "avx512", "auto"};
  try {
    return Session(model, {1, kKernels[variant % kKernels.size()], precision, kMemoryLimit});
  } catch (const UsageError&) {
    return Session(model, {1, "auto", precision, kMemoryLimit});
  }
}

}  // namespace

bool is_quick(const CompiledModel& model) {
  const Graph& graph = program_of(model).entries[0].host.graph;
  double work = static_cast<double>(activation_bytes(graph));
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    work += static_cast<double>(ops::multiply_adds(node.op, graph.signature(node)));
    if (const auto* align = node.op.get_if<ops::RoiAlign>()) {
      const auto points = static_cast<double>(align->sampling_ratio);
      work += points * points * static_cast<double>(graph.type(node.output()).elements());
    }
  }
  return work < 1e6;
}

Arrays seeded_inputs(const CompiledModel& model) {
  const Graph& graph = program_of(model).entries[0].host.graph;
  Arrays inputs;
  for (const Port& port : graph.inputs())
    inputs.emplace(port.name, to_array(seeded_input(port.name, graph.type(port.value))));
  return inputs;
}

void run_with_two_kernels(const CompiledModel& model, size_t variant) {
  const Precision precision = variant % 7 == 0 ? Precision::kFp16 : Precision::kFp32;
  const Session tuned = tuned_session(model, variant, precision);
  if (!is_quick(model)) return;
  const Arrays inputs = seeded_inputs(model);
  const Arrays actual = tuned.run(inputs);
  const Arrays expected = Session(model, {1, "reference", precision})
                              .run(inputs, [](const std::string& /*unused*/, const Array& /*unused*/) {});
  if (computes_in_float(program_of(model).entries[0].host.graph)) return;
  for (const auto& [name, values] : expected) {
    if (!std::ranges::equal(values.bytes(), actual.at(name).bytes())) throw Finding("the kernels differ on " + name);
  }
}

}  // namespace npuc::fuzz
