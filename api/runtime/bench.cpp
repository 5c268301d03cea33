#include "npuc/bench.h"

#include <algorithm>
#include <random>

#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/ir/ops/weighted.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

// Wide integers are likely indices, for which only 0 is sure to be in range.
Arrays random_inputs(const GraphInfo& graph) {
  std::mt19937 generator(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same data each time
  Arrays inputs;
  for (const TensorInfo& port : graph.inputs) {
    const TensorType type{to_data_type(port.type), port.shape};
    std::vector<float> values(type.elements());
    if (is_float(type.dtype)) {
      std::ranges::generate(values,
                            [&, normal = std::normal_distribution<float>()]() mutable { return normal(generator); });
    } else if (size_of(type.dtype) <= 2) {
      std::ranges::generate(values, [&] { return static_cast<float>(generator() % 128); });
    }
    inputs.emplace(port.name, to_array(Tensor::from_floats(type, values)));
  }
  return inputs;
}

OpTime describe_step(const Graph& graph, const StepProfile& step) {
  OpTime op{.kernel = step.kernel, .min_ms = 1e3 * step.seconds};
  std::vector<std::string> types;
  for (const NodeId id : step.nodes) {
    const Node& node = graph.node(id);
    const Signature signature = graph.signature(node);
    types.push_back(node.op.qnn_name(signature));
    op.sources.insert(op.sources.end(), node.sources.begin(), node.sources.end());
    if (!step.only_rounds) op.multiply_adds += ops::multiply_adds(node.op, signature);
  }
  op.type = step.only_rounds ? "RoundToHalf" : join(types, "+");
  return op;
}

std::vector<OpTime> profile(const Interpreter& interpreter, const Arrays& inputs, int runs) {
  const std::vector<Tensor> tensors = in_port_order(interpreter.graph(), inputs);
  std::vector<OpTime> ops;
  for (const StepProfile& step : interpreter.profile(tensors)) ops.push_back(describe_step(interpreter.graph(), step));
  for (int run = 1; run < runs; ++run) {
    const std::vector<StepProfile> steps = interpreter.profile(tensors);
    for (size_t i = 0; i < ops.size(); ++i) ops[i].min_ms = std::min(ops[i].min_ms, 1e3 * steps[i].seconds);
  }
  return ops;
}

}  // namespace

BenchReport bench(const Session& session, const Arrays& inputs, const BenchOptions& options) {
  if (options.runs < 1) fail_usage("{} must be at least 1, not {}", spelled::option("runs"), options.runs);
  const CompiledModel& model = session.model();
  require_context(model, "timing");
  const Arrays feeds = inputs.empty() ? random_inputs(model.graphs()[0]) : inputs;
  const PreparedGraph& prepared = SessionAccess::prepared(session, choose_graph(model, feeds));

  session.run(feeds);
  std::vector<double> times;
  for (int run = 0; run < options.runs; ++run) {
    const Stopwatch stopwatch;
    session.run(feeds);
    times.push_back(stopwatch.elapsed_ms());
  }
  std::ranges::sort(times);

  const Interpreter& interpreter = prepared.interpreter;
  return {.graph = interpreter.graph().name,
          .kernels = std::string(interpreter.kernels()),
          .threads = interpreter.threads(),
          .runs = options.runs,
          .load_ms = ModelAccess::state(model).read_ms + prepared.prepare_ms,
          .min_ms = times[0],
          .median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
          .profile = options.profile ? profile(interpreter, feeds, options.runs) : std::vector<OpTime>()};
}

}  // namespace npuc
