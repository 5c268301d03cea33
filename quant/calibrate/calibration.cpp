#include "quant/calibrate/calibration.h"

#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "quant/calibrate/entries.h"
#include "quant/encodings.h"

namespace npuc::calibrate {
namespace {

Detail detail_for(const Samples& samples, const CalibrationOptions& options) {
  if (samples.count() == 0) return Detail::kNone;
  if (options.error_feedback) return Detail::kCovariances;
  return options.bias_correction ? Detail::kMeans : Detail::kNone;
}

// HTP wants the second operand of a 16 x 16 product symmetric.
bool is_second_operand(const Graph& graph, const Group& group) {
  return std::any_of(group.exits.begin(), group.exits.end(), [&](ValueId value) {
    const std::span<const Use> uses = graph.uses(value);
    return std::any_of(uses.begin(), uses.end(), [&](Use use) {
      const Op& op = graph.node(use.node).op;
      return use.slot == 1 && (op.is<ops::MatMul>() || ops::is_weighted(op));
    });
  });
}

std::string name_of_group(const Graph& graph, const Group& group) {
  const ValueId value = group.exits.empty() ? group.values[0] : group.exits[0];
  if (!graph.origins(value).empty()) return graph.origins(value)[0].name;
  const Node* producer = graph.producer(value);
  return producer != nullptr ? layer_name(*producer) : graph.value_name(value);
}

}  // namespace

Calibration::Calibration(Graph joined, const Samples& samples, const CalibrationOptions& options)
    : graph_(std::move(joined)),
      options_(options),
      threads_(samples.threads),
      layers_(graph_),
      twins_(find_twins(graph_, samples.by_entry)),
      products_(graph_, detail_for(samples, options), samples.max_memory),
      statistics_(samples.count() > 0 ? collect_statistics(graph_, samples, twins_, products_) : Statistics()),
      groups_(graph_, statistics_, samples, twins_),
      weights_(products_.size()) {}

Encoding Calibration::encoding(size_t group, int bits) {
  const Group& members = groups_[group];
  if (members.fixed_by) {
    const DataType dtype = bits == 16 ? DataType::kUInt16 : DataType::kUInt8;
    if (std::optional<Encoding> fixed = quant::fixed_output_encoding(graph_.node(*members.fixed_by).op, dtype))
      return *fixed;
  }
  return calibrated_encoding(group, bits);
}

Encoding Calibration::calibrated_encoding(size_t group, int bits) {
  const Group& members = groups_[group];
  const auto [known, is_new] = ranges_.try_emplace({group, bits});
  if (is_new && statistics_.samples > 0)
    known->second = choose_range(graph_, statistics_, members, bits, options_.ranges);
  return encoding_for(known->second, bits, bits == 16 && is_second_operand(graph_, members));
}

const RoundedWeight& Calibration::weight(size_t product, const WeightFormat& format,
                                         const std::vector<float>& least_scale) {
  KnownWeight& known = weights_[product][format];
  if (known.least_scale != least_scale) {
    const Encoding encoding = choose_weight_encoding(products_[product], format, least_scale);
    if (known.rounded.weight.type.encoding != encoding)
      known.rounded = round_weight(products_[product], encoding, options_.bias_correction);
    known.least_scale = least_scale;
  }
  return known.rounded;
}

std::vector<std::string> Calibration::unseen_tensors() const {
  std::vector<std::string> names;
  for (const auto& [key, range] : ranges_) {
    if (!range.is_empty()) continue;
    const std::string name = name_of_group(graph_, groups_[key.first]);
    if (names.empty() || names.back() != name) names.push_back(name);
  }
  return names;
}

}  // namespace npuc::calibrate
