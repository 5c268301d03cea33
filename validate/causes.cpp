#include "validate/causes.h"

#include <algorithm>
#include <cmath>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/support/half.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "quant/encodings.h"
#include "validate/measure.h"
#include "validate/remedies.h"

namespace npuc::validation {
namespace {

// Models mask with -10000 or less, and a score is seldom below -100.
constexpr double kMaskLevel = -1000;

std::string span_of(const Extent& extent) {
  return extent.is_empty() ? "nothing finite" : fmt::format("{:.3g} to {:.3g}", extent.low + 0.0, extent.high + 0.0);
}

bool leads_to_softmax(const Graph& graph, ValueId start) {
  constexpr size_t kMostSeen = 64;
  std::vector<ValueId> seen = {start};
  for (size_t i = 0; i < seen.size() && i < kMostSeen; ++i) {
    for (const Use use : graph.uses(seen[i])) {
      const Node& reader = graph.node(use.node);
      if (reader.op.is<ops::Softmax>()) return true;
      if (reader.op.is_elementwise() || reader.op.selects_values()) seen.push_back(reader.output());
    }
  }
  return false;
}

// The name of the float node's operand that holds the masking value. Empty if it has none.
std::string mask_name(const Case& given) {
  const Graph& graph = given.models.reference.graph();
  const Node* node = graph.producer(given.layer.match.tensor->value());
  for (const ValueId input : node != nullptr ? node->inputs : std::vector<ValueId>()) {
    const Tensor* constant = graph.constant(input);
    const std::vector<float> values = (constant ? *constant : given.sample.activations[index_of(input)]).to_floats();
    if (std::ranges::none_of(values, [](float value) { return value <= kMaskLevel; })) continue;
    if (constant == nullptr && !graph.origins(input).empty()) return graph.origins(input)[0].name;
  }
  return {};
}

// A tensor's float values, and the share of them that its Storage saturates.
struct Stored {
  ValueId value;
  Distribution values;
  Tensor exact;  // On one sample.
  double saturated = 0;
};

class Doctor {
 public:
  explicit Doctor(const Case& given) : given_(given), replay_(given.models.replay), graph_(replay_.graph()) {}

  Diagnosis of_result() const {
    return of_storage({given_.layer.value, given_.figures.sums.float_values,
                       as_float32(given_.layers.expected(given_.layer, given_.sample)), given_.figures.saturated()});
  }

  Diagnosis of_mask() const {
    const Storage& storage = given_.figures.storage;
    const Distribution& values = given_.figures.sums.float_values;
    const std::string name = mask_name(given_);
    const std::string mask = fmt::format(
        "{} {}",
        name.empty() ? "it is an attention mask, and holds" : fmt::format("the attention mask {} adds", quote(name)),
        values.has_negative_infinity() ? "-inf" : fmt::format("{:.3g}", values.extent().low));
    if (!storage.encoding) {
      return {Cause::kFp16Overflow, mask + "; half precision ends at 65504", "mask with -10000 or -100 in the model"};
    }
    return {
        Cause::kOutlier,
        fmt::format("{}, so one step is {:.3g}, and the attention scores are lost", mask, storage.encoding->scale[0]),
        "mask with -100, which gives the same Softmax; npuc's quantizer does that itself"};
  }

  Diagnosis of_computation() {
    const Tensor result =
        given_.layers.replay(given_.layer, given_.sample, [&](const Replay::Step& step) { note(step); });
    const Tensor expected = as_float32(given_.layers.expected(given_.layer, given_.sample));
    const Difference own = Difference::between(expected.values<float>(), as_float32(result).values<float>());
    if (overflow_) return *overflow_;

    const double weights_db = std::min(weights_.db, bias_db_);
    if (inner_ && inner_db_ < weights_db && inner_db_ < own.sqnr_db() + 2 * kBeyondRoundingDb) {
      Diagnosis diagnosis = of_storage(*inner_);
      diagnosis.evidence =
          fmt::format("inside it, at {}: {}", quote(graph_.value_name(inner_->value)), diagnosis.evidence);
      return diagnosis;
    }
    if (given_.figures.storage.is_half && weights_.encoding == nullptr && own.sqnr_db() > 30) return of_result();
    if (own.sqnr_db() + kBeyondRoundingDb < weights_db) {
      return {Cause::kOtherWeights,
              fmt::format("its own SQNR is {}, which rounding the float model's constants does not explain",
                          format_db(given_.figures.sums.own.sqnr_db())),
              "check that both models come from the same checkpoint, and that the scales are those of these weights"};
    }
    if (bias_db_ < weights_.db) {
      return {Cause::kRepair,
              fmt::format("HTP holds its bias at input scale x weight scale, and that step alone leaves {}",
                          format_db(bias_db_)),
              "narrow the range of its input"};
    }
    return weights_.encoding != nullptr ? of_weights() : of_result();
  }

 private:
  struct Weights {
    const Encoding* encoding = nullptr;
    bool is_filter = false;
    bool has_channels = false;  // Whether it has several output channels, which could each have a scale.
    double db = kMostDb;
  };

  Diagnosis mended(Cause cause, std::string evidence, std::string advice, const Widening& widening) const {
    if (!widening.advice.empty()) advice += (advice.empty() ? "" : ", or ") + widening.advice;
    return {cause, std::move(evidence), std::move(advice), remedies_for(given_, widening.scheme)};
  }

  void note(const Replay::Step& step) {
    if (!holds_reals(step.exact.type)) return;
    Tensor exact = as_float32(step.exact);
    if (replay_.storage(step.value).range().low == 0) {  // The encoding does a Relu's work, which is no error.
      std::vector<float> values = exact.to_floats();
      for (float& value : values) value = std::max(value, 0.0F);
      exact = Tensor::of(exact.type.shape, values);
    }
    const Difference rounding = Difference::between(exact.values<float>(), as_float32(step.held).values<float>());
    if (step.value != given_.layer.value && rounding.sqnr_db() < inner_db_) {
      inner_db_ = rounding.sqnr_db();
      inner_ = {step.value, Distribution::of(exact.values<float>()), exact,
                rounding.share(count_saturated(exact.values<float>(), replay_.storage(step.value)))};
    }
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      const Node& node = *graph_.producer(step.value);
      const Tensor* constant = graph_.constant(node.input(slot));
      if (constant == nullptr) continue;
      const std::optional<Encoding>& encoding = constant->type.encoding;
      if (!encoding) {
        note_overflow(step, *constant);
        continue;
      }
      const double db = ratio_db(rounding.signal, replay_.rounding_noise(step, slot));
      // Keeps the constant whose expected noise is nearest to the layer's own error. That need not be the coarsest: a
      // constant such as 0.25 may have a large step and lie exactly on it.
      const double own_db = given_.figures.sums.own.sqnr_db();
      if (encoding->dtype == DataType::kInt32) {
        bias_db_ = std::min(bias_db_, db);
      } else if (weights_.encoding == nullptr || std::abs(db - own_db) < std::abs(weights_.db - own_db)) {
        const bool is_weight = slot == 1 && ops::is_weighted(node.op);
        const Shape& shape = constant->type.shape;
        weights_ = {&*encoding, multiplies(node),
                    is_weight && shape[ops::weight_axes(node.op, std::ssize(shape)).output] > 1, db};
      }
    }
  }

  void note_overflow(const Replay::Step& step, const Tensor& constant) {
    if (!replay_.storage(step.value).is_half || constant.type.dtype != DataType::kFloat32) return;
    const double magnitude = Extent::of(constant.values<float>()).magnitude();
    if (magnitude <= kLargestHalf) return;
    overflow_ = {Cause::kFp16Overflow,
                 fmt::format("it has a constant of size {:.3g}, and half precision ends at 65504", magnitude),
                 "use a smaller constant in the model; for a mask, -10000 or -100 will do"};
  }

  Diagnosis of_weights() const {
    const Encoding& encoding = *weights_.encoding;
    const bool has_one_scale = encoding.is_per_tensor() && weights_.has_channels;
    return mended(
        Cause::kCoarseWeights,
        fmt::format("its {} {} bits{}, and its own SQNR is {}", weights_.is_filter ? "weights have" : "constant has",
                    encoding.bits, has_one_scale ? " and one scale for all channels" : "",
                    format_db(given_.figures.sums.own.sqnr_db())),
        has_one_scale ? "quantize them per channel, as npuc's quantizer does" : "",
        wider_weights(given_, encoding.bits));
  }

  Diagnosis of_half(const Stored& stored) const {
    const double magnitude = stored.values.extent().magnitude();
    if (stored.saturated > 0) {
      return mended(Cause::kFp16Overflow,
                    fmt::format("{} of its values are past 65504, where half precision ends; they reach {:.3g}",
                                format_share(stored.saturated), magnitude),
                    "scale them down in the model", {"16a8w", "quantize it to 16 bits"});
    }
    constexpr double kLeastNormalHalf = 0x1p-14;
    if (magnitude < kLeastNormalHalf) {
      return mended(Cause::kRounding,
                    fmt::format("its values reach only {:.3g}, where half precision has few digits", magnitude),
                    "scale them up in the model", {"16a8w", "quantize it to 16 bits"});
    }
    return {Cause::kRounding, "half precision keeps 11 bits of each value", "nothing, unless that is too few"};
  }

  // For a badly calibrated range. It also advises 16 bits, which make up for a range that is too wide, and leave
  // calibration no reason to cut one short.
  Diagnosis miscalibrated(Cause cause, std::string evidence, ValueId value) const {
    const bool is_short = replay_.storage(value).encoding->bits < 16;
    return mended(cause, std::move(evidence), "calibrate again, on data like this",
                  is_short ? wider_activations(given_, value) : Widening{});
  }

  // Whether HTP fixes the value's range, as for the output of a Softmax, so that no calibration can narrow it.
  bool has_forced_range(ValueId value) const {
    const Node* node = graph_.producer(value);
    const Storage& storage = replay_.storage(value);
    if (node == nullptr) return false;
    const Storage forced{quant::fixed_output_encoding(node->op, storage.encoding->dtype)};
    return forced.encoding && std::abs(storage.range().width() / forced.range().width() - 1) < 0.01;
  }

  Diagnosis of_narrow(const Stored& stored, const std::string& spans) const {
    const std::string evidence = fmt::format("{}, so {} of them saturate", spans, format_share(stored.saturated));
    spelled::Entries links;
    for (const StatePorts& link : given_.request.state) {
      const Graph& reference = given_.models.reference.graph();
      links.emplace_back(reference.outputs()[link.output].name, reference.inputs()[link.input].name);
    }
    if (!links.empty()) {
      return {Cause::kRangeTooNarrow, evidence,
              fmt::format("calibrate it streamed, since zero state never gives these values: {} takes {}",
                          spelled::command("quantize"), spelled::words_by_name("state", links))};
    }
    return miscalibrated(Cause::kRangeTooNarrow, evidence, stored.value);
  }

  Diagnosis of_storage(const Stored& stored) const {
    const Storage& storage = replay_.storage(stored.value);
    if (storage.is_half) return of_half(stored);
    if (!storage.encoding) return {Cause::kRounding, "float arithmetic in another order", "nothing"};
    const Encoding& encoding = *storage.encoding;
    const Extent range = storage.range();
    const Extent& extent = stored.values.extent();
    const Widening wider = wider_activations(given_, stored.value);
    const std::string spans = fmt::format("its values span {} and its encoding {}", span_of(extent), span_of(range));

    double clipping = 0;
    for (const float value : stored.exact.values<float>()) {
      if (std::isfinite(value)) clipping += std::pow(std::max({range.low - value, value - range.high, 0.0}), 2);
    }
    const double noise =
        Difference::between(stored.exact.values<float>(), storage.hold(stored.exact).values<float>()).noise;
    if (stored.saturated > 0 && 2 * clipping > noise) return of_narrow(stored, spans);
    if (is_repaired(graph_, stored.value)) {
      return mended(Cause::kRepair, fmt::format("HTP forces an encoding on it: {}", spans), "", wider);
    }
    const double needed = std::max(extent.high, 0.0) - std::min(extent.low, 0.0);  // An encoding always holds zero.
    if (!(4 * needed > range.width())) {
      const double steps =
          range.width() > 0 ? needed / range.width() * static_cast<double>(encoding.max() - encoding.min()) : 0;
      const std::string evidence =
          fmt::format("{}, so they use {:.0f} of its {} values", spans, steps + 1, encoding.max() - encoding.min() + 1);
      if (!has_forced_range(stored.value)) return miscalibrated(Cause::kRangeTooWide, evidence, stored.value);
      return mended(Cause::kRangeTooWide, evidence + "; HTP allows this op no other range", "", wider);
    }
    const double bulk = stored.values.magnitude_of_share(0.98);
    if (8 * bulk <= extent.magnitude()) {
      return mended(Cause::kOutlier,
                    fmt::format("98% of its values are smaller than {:.3g}, and a few stretch its encoding to {}", bulk,
                                span_of(range)),
                    fmt::format("cut the range, as {} does with {}", spelled::command("quantize"),
                                spelled::word("ranges", "mse")),
                    wider);
    }
    return mended(Cause::kRounding, fmt::format("its range fits, but its {}-bit steps are too coarse", encoding.bits),
                  "", wider);
  }

  const Case& given_;
  const Replay& replay_;
  const Graph& graph_;

  // The worst inner tensor, weight, bias and fp16 overflow that note() has seen in the layer.
  std::optional<Stored> inner_;
  double inner_db_ = kMostDb;
  Weights weights_;
  double bias_db_ = kMostDb;
  std::optional<Diagnosis> overflow_;
};

}  // namespace

bool is_masked(const Models& models, const Layer& layer, const LayerFigures& figures) {
  const Distribution& values = figures.sums.float_values;
  if (!values.has_negative_infinity() && values.extent().low > kMaskLevel) return false;
  return values.extent().high < kMaskLevel / -10 &&
         leads_to_softmax(models.reference.graph(), layer.match.tensor->value());
}

Diagnosis diagnose(const Case& given, bool is_from_storage) {
  Doctor doctor(given);
  const LayerFigures& figures = given.figures;
  const bool is_stretched = figures.storage.encoding && !(std::abs(figures.storage.encoding->scale[0]) < 1 &&
                                                          figures.storage.range().low > kMaskLevel);
  if (is_masked(given.models, given.layer, figures) &&
      (is_stretched || (figures.storage.is_half && figures.sums.saturated > 0))) {
    return doctor.of_mask();
  }
  return is_from_storage && figures.storage.rounds() ? doctor.of_result() : doctor.of_computation();
}

}  // namespace npuc::validation
