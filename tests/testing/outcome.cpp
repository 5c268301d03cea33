#include "tests/testing/outcome.h"

#include <cmath>

#include "api/pipeline/seeded_input.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/printer.h"
#include "core/rewrite/views.h"
#include "core/support/text.h"
#include "delegate/delegate.h"
#include "runtime/kernels/evaluate.h"

namespace npuc::testing {
namespace {

std::string name_in_tests(const Graph& graph, const Node& node) {
  return node.op.is<ops::Convert>() ? node.op.qnn_name(graph.signature(node)) : std::string(node.op.label());
}

float output_step(const Graph& graph, size_t port) {
  const Node* last = graph.producer_if<ops::Convert>(graph.outputs()[port].value);
  return last != nullptr ? graph.encoding(last->input()).value_or(u8(0)).scale[0] : 0;
}

void expect_same_outputs(const Graph& before, const Graph& after, int steps) {
  const std::vector<Tensor> expected = run_on_seeded_input(before);
  const std::vector<Tensor> actual = run_on_seeded_input(after);
  ASSERT_EQ(actual.size(), expected.size());
  ASSERT_FALSE(expected.empty());
  for (size_t port = 0; port < expected.size(); ++port) {
    EXPECT_EQ(after.outputs()[port].name, before.outputs()[port].name);
    ASSERT_EQ(to_string(actual[port].type.real()), to_string(expected[port].type.real()));
    const std::vector<float> wanted = expected[port].to_floats();
    const std::vector<float> found = actual[port].to_floats();
    ASSERT_FALSE(wanted.empty());
    float range = 0;
    for (const float value : wanted) range = std::isfinite(value) ? std::max(range, std::abs(value)) : range;
    const float tolerance = 1e-5F * range + static_cast<float>(steps) * output_step(before, port);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (found[i] != wanted[i]) {
        ASSERT_NEAR(found[i], wanted[i], tolerance) << "element " << i << " of output " << port << "\n"
                                                    << to_string(after);
      }
    }
  }
}

Outcome after(const Graph& before, int steps, const std::function<void(Graph&, PassRunner&)>& change) {
  Outcome outcome{before};
  PassRunner runner(outcome.report);
  change(outcome.graph, runner);
  expect_same_outputs(before, outcome.graph, steps);
  return outcome;
}

}  // namespace

std::string Outcome::ops() const {
  std::vector<std::string> names;
  for (const NodeId id : graph.sorted_nodes()) names.push_back(name_in_tests(graph, graph.node(id)));
  return join(names, " ");
}

int Outcome::count(std::string_view op) const {
  int found = 0;
  for (const NodeId id : graph.sorted_nodes()) found += name_in_tests(graph, graph.node(id)) == op ? 1 : 0;
  return found;
}

const Node& Outcome::only(std::string_view op) const {
  for (const NodeId id : graph.sorted_nodes()) {
    if (name_in_tests(graph, graph.node(id)) == op && count(op) == 1) return graph.node(id);
  }
  fail("there is not exactly one {} in\n{}", op, to_string(graph));
}

std::string Outcome::said(Remark::Kind kind) const {
  std::string lines;
  for (const Remark& remark : report) lines += remark.kind == kind ? remark.message + "\n" : "";
  return lines;
}

std::vector<Tensor> run_on_seeded_input(const Graph& graph) {
  const Graph runnable = lower_plainly(graph).graph;
  std::vector<Tensor> values(runnable.value_count());
  for (const Port& port : runnable.inputs())
    values[index_of(port.value)] = seeded_input(port.name, runnable.type(port.value));
  for (const NodeId id : runnable.sorted_nodes()) {
    const Node& node = runnable.node(id);
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs)
      inputs.push_back(runnable.constant(input) != nullptr ? *runnable.constant(input) : values[index_of(input)]);
    const std::vector<Tensor> results = kernels::evaluate(node.op, inputs, runnable.signature(node).outputs);
    for (size_t i = 0; i < results.size(); ++i) values[index_of(node.output(i))] = results[i];
  }
  std::vector<Tensor> outputs;
  for (const Port& port : runnable.outputs()) outputs.push_back(values[index_of(port.value)]);
  return outputs;
}

Outcome rewritten(const Graph& before, const Rewrite& rewrite, int steps) {
  return after(before, steps, [&](Graph& graph, PassRunner& runner) {
    std::vector<Pass> passes = view_passes();
    passes.insert(passes.begin(), rewrite_pass("under-test", rewrite));
    runner.settle(passes, graph);
  });
}

Outcome canonicalized(const Graph& before, int steps) {
  return after(before, steps, [](Graph& graph, PassRunner& runner) {
    Passes({find_target(kDefaultTarget)}, runner).canonicalize(graph);
  });
}

Outcome legalized(const Graph& before, int steps) {
  return after(before, steps, [](Graph& graph, PassRunner& runner) {
    Passes passes({find_target(kDefaultTarget)}, runner);
    passes.canonicalize(graph);
    passes.legalize_encodings(graph);
  });
}

Outcome compiled(const Graph& before, int steps, PipelineOptions options) {
  options.target = find_target(kDefaultTarget);
  options.verify = true;
  Outcome outcome;
  LoweredGraph lowered = Pipeline(options).compile(before, outcome.report).host;
  outcome.graph = std::move(lowered.graph);
  outcome.partitions = std::move(lowered.partitions);
  expect_same_outputs(before, outcome.graph, steps);
  return outcome;
}

std::string refusal(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was refused";
  return {};
}

}  // namespace npuc::testing
