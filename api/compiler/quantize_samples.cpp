#include "api/compiler/quantize_samples.h"

#include <algorithm>
#include <utility>

#include "api/data/samples.h"
#include "core/support/output_files.h"
#include "quant/calibrate/find_state.h"
#include "runtime/interpreter/workers.h"

namespace npuc {
namespace {

// Gives the reader when it is done.
SampleReader read_all(const Data& data, const std::vector<Interface>& interfaces, const ProgressCallback& progress,
                      const std::function<void(Sample)>& take) {
  SampleReader reader = open_samples(data, interfaces);
  reader.allow_several_shapes();
  while (std::optional<Sample> sample = reader.next()) {
    take(std::move(*sample));
    if (progress) progress(reader.samples_read(), reader.sample_count());
  }
  return reader;
}

std::vector<Interface> interfaces_of(const std::vector<Graph>& graphs, const std::vector<StatePair>& linked) {
  std::vector<Interface> interfaces;
  interfaces.reserve(graphs.size());
  for (const Graph& graph : graphs) interfaces.push_back(Interface::of(graph, linked, state_of(graph)));
  return interfaces;
}

bool holds_float_zeros(const Tensor& tensor) {
  return is_float(tensor.type.dtype) && std::ranges::all_of(tensor.to_floats(), [](float x) { return x == 0; });
}

}  // namespace

calibrate::Samples survey_samples(const std::optional<Data>& data, std::vector<Graph>& graphs,
                                  const QuantizeOptions& options, std::vector<std::string>& files, Report& report) {
  calibrate::Samples samples{.by_entry = std::vector<int64_t>(graphs.size()),
                             .threads = options.threads > 0 ? options.threads : interpreter::available_threads(),
                             .max_memory = options.max_memory};
  std::vector<StatePair> linked = to_pairs(options.state);
  std::vector<Interface> interfaces = interfaces_of(graphs, linked);
  if (data) {
    std::vector<bool> is_zero(graphs[0].inputs().size(), true);
    SampleReader reader = read_all(*data, interfaces, options.progress, [&](const Sample& sample) {
      ++samples.by_entry[sample.graph];
      for (size_t port = 0; port < is_zero.size(); ++port)
        is_zero[port] = is_zero[port] && holds_float_zeros(sample.inputs[port]);
    });
    remember_paths(reader.files(), files);

    const std::vector<StatePair> found = options.find_state && samples.count() > 1
                                             ? calibrate::find_state(graphs, interfaces[0].state, is_zero, report)
                                             : std::vector<StatePair>();
    if (!found.empty()) {
      linked.insert(linked.end(), found.begin(), found.end());
      interfaces = interfaces_of(graphs, linked);
      reader = read_all(*data, interfaces, options.progress, [](const Sample& /*unused*/) {});  // For its warnings.
    }
    for (std::string& warning : reader.warnings())
      report.push_back({Remark::Kind::kWarning, "data", {}, std::move(warning)});
    samples.read = [&data, &options, interfaces](const std::function<void(Sample)>& take) {
      read_all(*data, interfaces, options.progress, take);
    };
  }
  samples.state = interfaces[0].state;
  for (Graph& graph : graphs) set_state(graph, merged_state(linked, state_of(graph)));
  return samples;
}

}  // namespace npuc
