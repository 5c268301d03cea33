#include "npuc/validate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/compiler/html_report.h"
#include "api/compiler/internal.h"
#include "api/compiler/model_pair.h"
#include "api/data/samples.h"
#include "api/runtime/internal.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "validate/report.h"
#include "validate/validate.h"

namespace npuc {

struct Validation::State {
  validation::Findings findings;
  std::vector<OutputScore> outputs;
  std::vector<Blame> blame;
  std::vector<LayerScheme> suggested_layers;
  std::vector<std::string> misses;
  HtmlReport html;  // All but the findings.
};

struct ValidationAccess {
  static Validation make(validation::Findings findings, HtmlReport html) {
    const auto state = std::make_shared<Validation::State>();
    for (const validation::OutputFigures& output : findings.outputs) {
      state->outputs.push_back({output.name, output.difference.sqnr_db(), output.difference.cosine(),
                                output.difference.max_error, output.agreement, output.top1_agreement,
                                output.float_accuracy, output.accuracy});
    }
    for (const validation::Culprit& culprit : findings.blame) {
      const validation::LayerFigures& layer = findings.layers[culprit.layer];
      state->blame.push_back(
          {layer.tensor, layer.sources, std::string(to_string(culprit.cause)), culprit.evidence, culprit.advice});
    }
    for (const validation::Remedy& remedy : findings.remedies)
      state->suggested_layers.push_back({remedy.glob, remedy.scheme});
    state->misses = findings.misses();
    state->html = std::move(html);
    state->findings = std::move(findings);
    return Validation(state);
  }

  static const Validation::State& state(const Validation& validation) { return *validation.state_; }
};

namespace {

class MetricMeans {
 public:
  MetricMeans(const std::map<std::string, Metric>& metrics, const std::vector<NamedType>& ports)
      : metrics_(metrics), ports_(ports) {}

  void add(int64_t sample, std::span<const Tensor> expected, std::span<const Tensor> actual) {
    for (const auto& [name, metric] : metrics_) {
      const double score = metric(sample, by_name(expected), by_name(actual));
      if (std::isnan(score)) continue;
      sums_[name].first += score;
      sums_[name].second += 1;
    }
  }

  std::map<std::string, double> means() const {
    std::map<std::string, double> result;
    for (const auto& [name, sum] : sums_) result[name] = sum.first / sum.second;
    return result;
  }

 private:
  Arrays by_name(std::span<const Tensor> tensors) const {
    Arrays arrays;
    for (size_t i = 0; i < ports_.size(); ++i) {
      const bool is_given = std::ssize(tensors[i].data) == tensors[i].type.bytes();
      if (is_given) arrays.emplace(ports_[i].name, to_array(tensors[i]));
    }
    return arrays;
  }

  const std::map<std::string, Metric>& metrics_;
  const std::vector<NamedType>& ports_;
  std::map<std::string, std::pair<double, double>> sums_;  // With the number of samples.
};

validation::Request to_request(const ValidateOptions& options, const Interface& interface) {
  validation::Request request{
      .session = {.threads = options.threads, .precision = options.precision, .max_memory = options.max_memory},
      .ignore = options.ignore,
      .labels = options.labels,
  };
  request.state = interface.state;
  for (const SqnrThreshold& threshold : options.min_sqnr) request.min_sqnr.push_back({threshold.glob, threshold.db});
  return request;
}

}  // namespace

Validation validate(const SourceModel& float_model, const QuantizedModel& quantized, const Data& data,
                    const ValidateOptions& options) {
  find_target(options.target);  // A wrong one is refused before any work.
  const ModelPair models(float_model, quantized, options);
  SampleReader reader = open_samples(data, models.interfaces(to_pairs(options.state)));
  std::optional<Sample> first = reader.next();
  const size_t graph = first->graph;
  const Interface& interface = reader.interface_of(*first);

  MetricMeans metrics(options.metrics, interface.outputs);
  validation::Request request = to_request(options, interface);
  request.sample_count = reader.sample_count();
  request.next_sample = [&] { return first ? std::exchange(first, std::nullopt) : reader.next(); };
  request.on_outputs = [&](int64_t sample, std::span<const Tensor> expected, std::span<const Tensor> actual) {
    metrics.add(sample, expected, actual);
    if (options.progress) options.progress(sample + 1, reader.sample_count());
  };

  const auto* context = std::get_if<CompiledModel>(&quantized);
  const LoweredGraph lowered = models.quantized_graph(graph);
  validation::Findings findings;
  HtmlReport html;
  if (context != nullptr && foreign_executor_of(*context)) {
    const std::unique_ptr<const Executor> executor = foreign_executor_of(*context)({});
    findings = validation::validate_outputs(models.float_graph(graph), lowered.graph, *executor, request);
  } else {
    request.target = find_target(models.target());
    findings = validation::validate(models.float_graph(graph), lowered, request);
    html = html_report(std::vector<Entry>{{lowered}});
  }
  findings.metrics = metrics.means();
  for (std::string& warning : reader.warnings()) findings.warnings.push_back(std::move(warning));
  std::vector<std::string>& files = html.files_read = SourceAccess::state(float_model).files;
  remember_paths(context != nullptr ? files_of(*context) : SourceAccess::state(std::get<SourceModel>(quantized)).files,
                 files);
  remember_paths(reader.files(), files);
  return ValidationAccess::make(std::move(findings), std::move(html));
}

HtmlReport html_report(const Validation& validation) {
  const auto& state = ValidationAccess::state(validation);
  HtmlReport report = state.html;
  report.sections[HtmlReport::kValidation] = validation::to_html(state.findings);
  return report;
}

const std::vector<OutputScore>& Validation::outputs() const { return state_->outputs; }
const std::vector<Blame>& Validation::blame() const { return state_->blame; }
const std::vector<LayerScheme>& Validation::suggested_layers() const { return state_->suggested_layers; }
const std::map<std::string, double>& Validation::metrics() const { return state_->findings.metrics; }
const std::vector<std::string>& Validation::misses() const { return state_->misses; }
bool Validation::has_thresholds() const { return state_->findings.has_thresholds(); }
const std::vector<std::string>& Validation::warnings() const { return state_->findings.warnings; }

std::string Validation::to_text(bool verbose) const { return validation::to_text(state_->findings, verbose); }
std::string Validation::to_json() const { return validation::to_json(state_->findings); }
std::string Validation::to_html() const { return html_report(*this).page(); }
void Validation::save_html(const std::string& path) const { html_report(*this).save(path); }

}  // namespace npuc
