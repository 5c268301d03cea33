#include "validate/validate.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/ir/footprint.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "runtime/executors/stream.h"
#include "runtime/interpreter/workers.h"
#include "validate/blame.h"
#include "validate/measure.h"
#include "validate/parallel.h"

namespace npuc::validation {
namespace {

// Each thread takes a sample or a trial of its own. Threads within one run would mostly wait, since much is run a node
// at a time.
int thread_count(const Graph& float_graph, const Request& request) {
  const SessionOptions& session = request.session;
  // Unlike a run, a validation holds all of a sample's float tensors at once, and some of them twice.
  const int64_t needed = 1 + 3 * activation_bytes(float_graph);
  const MemoryLimit limit(session.max_memory);
  require(needed <= limit.bytes(), "validating a sample needs about {}; try a part, with {} and {}",
          limit.shortfall(needed), spelled::option("cut_from"), spelled::option("cut_to"));
  constexpr int kMostThreads = 1024;
  if (session.threads < 0 || session.threads > kMostThreads) {
    fail_usage("{} must be from 1 to {}, or 0 for all CPUs, not {}", spelled::option("threads"), kMostThreads,
               session.threads);
  }
  const int threads = session.threads > 0 ? session.threads : interpreter::available_threads();
  return static_cast<int>(std::clamp<int64_t>(limit.bytes() / 2 / needed, 1, threads));
}

template <class Work>
decltype(auto) on_sample(const Sample& sample, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", sample.origin, error.what());
  }
}

class Validator {
 public:
  Validator(Graph float_graph, const LoweredGraph& quantized, const Request& request)
      : request_(request),
        threads_(thread_count(float_graph, request)),
        models_(std::move(float_graph), quantized, session(), findings_.warnings),
        scores_(models_.reference.graph(), models_.edges.shared_outputs(), request) {}

  Findings run() && {
    const Layers layers(models_, match());
    describe(layers);
    for (std::vector<Sample> batch = take(batch_size()); !batch.empty(); batch = take(batch_size())) add(layers, batch);
    findings_.is_streamed = !request_.state.empty();
    scores_.report(findings_);
    link_outputs(layers);
    warn();

    std::vector<std::vector<Tensor>> samples;
    for (auto& [loss, inputs] : worst_) samples.push_back(std::move(inputs));
    blame(models_, layers, scores_, request_, samples, threads_, findings_);
    return std::move(findings_);
  }

 private:
  SessionOptions session() const {
    SessionOptions options = request_.session;
    options.threads = 1;
    return options;
  }

  size_t batch_size() const { return threads_ == 1 || !request_.state.empty() ? 1 : 2 * threads_; }

  void read_ahead(size_t count) {
    while (waiting_.size() < count && !is_exhausted_) {
      std::optional<Sample> sample = request_.next_sample();
      is_exhausted_ = !sample;
      if (sample) waiting_.push_back(std::move(*sample));
    }
  }

  std::vector<Sample> take(size_t count) {
    read_ahead(count);
    const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(std::min(count, waiting_.size()));
    std::vector<Sample> batch(waiting_.begin(), end);
    waiting_.erase(waiting_.begin(), end);
    return batch;
  }

  // Matches tensors on the early sample with the most nonzero inputs. On silence, or on the zeros that state starts
  // with, all tensors look alike.
  Matches match() {
    constexpr size_t kMostLookedAt = 4;
    read_ahead(kMostLookedAt);
    require(!waiting_.empty(), "the data holds no samples");
    Sample best;
    int64_t most_alive = -1;
    FedBackState state(request_.state);
    for (Sample sample : waiting_) {
      sample.inputs = state.inputs_of(sample);
      int64_t alive = 0;
      for (const Tensor& input : sample.inputs) {
        alive +=
            std::ranges::count_if(input.to_floats(), [](float value) { return value != 0 && std::isfinite(value); });
      }
      if (!request_.state.empty()) {
        state.keep(on_sample(sample, [&] { return models_.reference.outputs(models_.reference.run(sample.inputs)); }));
      }
      if (alive > most_alive) best = std::move(sample);
      most_alive = std::max(most_alive, alive);
    }
    return on_sample(best, [&] { return match_by_value(models_, FloatRun(models_, best.inputs)); });
  }

  void describe(const Layers& layers) {
    for (const Layer& layer : layers.all()) {
      const Storage& storage = models_.replay.storage(layer.value);
      const DataType dtype = storage.is_half ? DataType::kFloat16 : models_.replay.graph().type(layer.value).dtype;
      findings_.layers.push_back({layer.match.tensor->name, layer.match.tensor->origin().shape, layer.op, layer.sources,
                                  std::string(name_of(dtype)), storage});
    }
    findings_.only_quantized = layers.only_quantized();
    findings_.only_float = layers.only_float();
  }

  // The sums are added in order of samples, so they do not depend on the threads.
  void add(const Layers& layers, std::vector<Sample>& batch) {
    std::vector<Measurement> measured(batch.size());
    for_each_index(batch.size(), threads_, [&](size_t i) {
      const std::vector<Tensor> quantized_inputs = quantized_state_.inputs_of(batch[i]);
      batch[i].inputs = float_state_.inputs_of(batch[i]);
      measured[i] = on_sample(batch[i], [&] { return measure(models_, layers, batch[i].inputs, quantized_inputs); });
    });
    for (size_t i = 0; i < batch.size(); ++i) {
      const Measurement last = std::move(measured[i]);
      float_state_.keep(last.expected);
      quantized_state_.keep(last.actual);
      for (size_t layer = 0; layer < last.layers.size(); ++layer) findings_.layers[layer].sums += last.layers[layer];
      scores_.add(last.expected, last.actual);
      keep_if_bad(std::move(batch[i].inputs), scores_.compare(last.expected, last.actual));
      if (request_.on_outputs) request_.on_outputs(findings_.samples, last.expected, last.actual);
      ++findings_.samples;
    }
  }

  void keep_if_bad(std::vector<Tensor> inputs, std::vector<Difference> differences) {
    worst_.emplace_back(std::move(differences), std::move(inputs));
    if (worst_.size() <= most_kept_) return;
    worst_.erase(std::ranges::min_element(worst_, {}, [&](const auto& kept) { return scores_.loss(kept.first); }));
  }

  void link_outputs(const Layers& layers) {
    for (OutputFigures& output : findings_.outputs) {
      const FloatTensor* tensor = models_.reference.find(output.name);
      for (size_t index = 0; tensor != nullptr && index < layers.all().size(); ++index) {
        if (layers.all()[index].match.tensor->value() == tensor->value()) output.layer = index;
      }
    }
  }

  void warn() {
    for (const OutputFigures& output : findings_.outputs) {
      if (output.difference.unbounded > 0) {
        findings_.warnings.push_back(fmt::format(
            "the float model itself gives NaN or infinity in {} of the output {}; the figures leave those out",
            format_share(output.difference.share(output.difference.unbounded)), quote(output.name)));
      } else if (output.difference.signal == 0 && output.difference.count > 0 && !output.agreement) {
        findings_.warnings.push_back(
            fmt::format("the float model's output {} is all zeros on this data", quote(output.name)));
      }
    }
    const Graph& reference = models_.reference.graph();
    const auto writes_encoded = [&](NodeId id) { return reference.encoding(reference.node(id).output()).has_value(); };
    if (std::ranges::any_of(models_.reference.nodes(), writes_encoded)) {
      findings_.warnings.emplace_back(
          "the float model has quantized tensors; it should come first, and the quantized model second");
    } else if (std::ranges::none_of(findings_.layers,
                                    [](const LayerFigures& layer) { return layer.storage.rounds(); })) {
      findings_.warnings.emplace_back(request_.session.precision == Precision::kFp32
                                          ? "no activation is quantized; to see what half precision costs, leave out " +
                                                spelled::word("precision", "fp32")
                                          : "no activation is quantized, and no float op runs on the NPU");
    }
  }

  const Request& request_;
  Findings findings_;
  int threads_;
  Models models_;
  OutputScores scores_;
  size_t most_kept_ = samples_to_try(models_);

  std::deque<Sample> waiting_;
  bool is_exhausted_ = false;
  FedBackState float_state_{request_.state};
  FedBackState quantized_state_{request_.state};
  // The output differences and the inputs of the worst samples so far.
  std::vector<std::pair<std::vector<Difference>, std::vector<Tensor>>> worst_;
};

}  // namespace

Findings validate(Graph float_graph, const LoweredGraph& quantized, const Request& request) {
  return Validator(std::move(float_graph), quantized, request).run();
}

Findings validate_outputs(Graph float_graph, const Graph& ports, const Executor& executor, const Request& request) {
  Findings findings{.is_streamed = !request.state.empty(), .sees_layers = false};
  const FloatModel reference(std::move(float_graph), request.session);
  const Edges edges(reference.graph(), ports, findings.warnings);
  OutputScores scores(reference.graph(), edges.shared_outputs(), request);
  FedBackState float_state(request.state);
  FedBackState other_state(request.state);
  for (; const std::optional<Sample> sample = request.next_sample(); ++findings.samples) {
    const auto [expected, actual] = on_sample(*sample, [&] {
      return std::pair(reference.outputs(reference.run(float_state.inputs_of(*sample))),
                       edges.as_float_outputs(executor.run(edges.stored_inputs(other_state.inputs_of(*sample)))));
    });
    float_state.keep(expected);
    other_state.keep(actual);
    scores.add(expected, actual);
    if (request.on_outputs) request.on_outputs(findings.samples, expected, actual);
  }
  scores.report(findings);
  return findings;
}

}  // namespace npuc::validation
