#include "api/compiler/check_samples.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "api/pipeline/seeded_input.h"
#include "core/ir/ops/conversion.h"
#include "runtime/executors/stream.h"
#include "runtime/interpreter/interpreter.h"

namespace npuc {
namespace {

using Tensors = std::vector<Tensor>;

double power_of(const Tensors& inputs) {
  double power = 0;
  for (const Tensor& input : inputs) {
    if (!is_float(input.type.real().dtype)) continue;
    for (const float value : input.to_floats()) power += std::isfinite(value) ? double{value} * value : 0;
  }
  return power;
}

// The encoding that a float input is given, perhaps after a few moves.
std::optional<Encoding> first_encoding(const Graph& graph, ValueId value) {
  if (graph.encoding(value)) return graph.encoding(value);
  for (const Use use : graph.uses(value)) {
    const Node& node = graph.node(use.node);
    if (!node.op.is<ops::Convert>() && !node.op.selects_values()) continue;
    if (std::optional<Encoding> encoding = first_encoding(graph, node.output())) return encoding;
  }
  return std::nullopt;
}

struct Guess {
  std::optional<int64_t> index;
  bool is_positive = false;
  int64_t draw = 0;
};

Tensor guess_input(const Graph& graph, const Port& port, const Guess& guess) {
  constexpr float kReach = 3;  // Of seeded reals, on either side of 0.
  const TensorType& type = graph.type(port.value);
  const std::string seed = port.name + std::string(guess.draw, '\'');
  if (!is_float(type.real().dtype)) return seeded_input(seed, type, guess.index);
  std::vector<float> values = seeded_input(seed, type.real()).to_floats();
  const std::optional<Encoding> encoding = first_encoding(graph, port.value);
  if (encoding && encoding->is_per_tensor()) {
    const auto steps = static_cast<float>(encoding->max() - encoding->min());
    const auto least = static_cast<float>(encoding->min() - encoding->zero_point[0]);
    for (float& value : values) value = (least + steps * (value + kReach) / (2 * kReach)) * encoding->scale[0];
  }
  if (guess.is_positive) {
    for (float& value : values) value = std::abs(value);
  }
  return Tensor::from_floats(type, values);
}

bool has_nan(const Tensor& tensor) {
  return is_float(tensor.type.dtype) && std::ranges::any_of(tensor.to_floats(), [](float x) { return std::isnan(x); });
}

// Seeded integers may fail as indices or divisors, and negative reals may give NaN. Then other values are tried.
Tensors seeded_sample(const Interpreter& interpreter, int64_t draw) {
  const Graph& graph = interpreter.graph();
  std::optional<Tensors> that_runs;
  std::string failure;
  for (Guess guess : {Guess{}, Guess{.is_positive = true}, Guess{0}, Guess{1}, Guess{1, true}}) {
    guess.draw = draw;
    Tensors inputs;
    for (const Port& port : graph.inputs()) inputs.push_back(guess_input(graph, port, guess));
    try {
      if (std::ranges::none_of(interpreter.run(inputs), has_nan)) return inputs;
      if (!that_runs) that_runs = std::move(inputs);
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  if (!that_runs) fail("the check needs data, since the model does not run on seeded input: {}", failure);
  return *that_runs;
}

}  // namespace

std::vector<Sample> keep_samples(SampleReader& reader) {
  constexpr size_t kMostOfAShape = 32;
  constexpr size_t kMostBytesOfAShape = size_t{16} << 20U;
  constexpr int64_t kMostRead = 256;
  std::vector<Sample> kept;
  std::map<size_t, std::pair<size_t, size_t>> by_graph;
  while (reader.samples_read() < kMostRead) {
    std::optional<Sample> sample = reader.next();
    if (!sample) break;
    auto& [count, bytes] = by_graph[sample->graph];
    if (count >= kMostOfAShape || bytes >= kMostBytesOfAShape) continue;
    ++count;
    for (Tensor& input : sample->inputs) {
      input.data = Buffer::copy_of(input.data.bytes());  // It may be a view of a whole file.
      bytes += input.data.size();
    }
    kept.push_back(std::move(*sample));
  }
  return kept;
}

std::vector<Tensors> choose_samples(const LoweredGraph& host, const std::vector<StatePorts>& state,
                                    std::span<const Sample> samples) {
  std::optional<Interpreter> interpreter;
  if (!state.empty()) interpreter.emplace(host);
  FedBackState fed_back(state);
  std::vector<std::pair<double, Tensors>> ranked;
  for (const Sample& sample : samples) {
    Tensors inputs = fed_back.inputs_of(sample);
    if (interpreter) fed_back.keep(interpreter->run(inputs));
    ranked.emplace_back(power_of(inputs), std::move(inputs));
  }
  // Most faults that depend on the data need large values, so the loudest comes first. Then a middling one, and the
  // quietest.
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Tensors>::first);
  std::vector<size_t> places = {0, ranked.size() / 2, ranked.size() - 1};
  places.resize(std::min(places.size(), ranked.size()));
  std::vector<Tensors> chosen;
  chosen.reserve(places.size());
  for (const size_t place : places) chosen.push_back(ranked[place].second);
  return chosen;
}

// A few values may all miss a fault, so tiny inputs are drawn several times.
std::vector<Tensors> seeded_samples(const LoweredGraph& host) {
  constexpr int64_t kEnoughElements = 128;
  constexpr int64_t kMostDraws = 16;
  int64_t elements = 1;
  for (const Port& port : host.graph.inputs()) elements = std::max(elements, host.graph.type(port.value).elements());
  const Interpreter interpreter(host);
  std::vector<Tensors> samples = {seeded_sample(interpreter, 0)};
  for (int64_t draw = 1; draw < std::min(kMostDraws, kEnoughElements / elements); ++draw) {
    try {
      samples.push_back(seeded_sample(interpreter, draw));
    } catch (const Error&) {  // This draw has an index out of range.
      continue;
    }
  }
  return samples;
}

}  // namespace npuc
