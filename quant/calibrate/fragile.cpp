// One step serves all of a tensor, so its small values have few digits or none. That matters little to a sum, and ruins
// a root, a logarithm or a quotient. The octaves of each such operand say how much it would lose; if too much, it and
// the tensors that lead to it get 16 bits or fp16.
#include "quant/calibrate/fragile.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "core/support/half.h"

namespace npuc::calibrate {
namespace {

using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

constexpr double kLeastDbAt8Bits = 25;
constexpr double kLeastDbAt16Bits = 45;
constexpr double kLeastDbOfSoftmax = 20;
constexpr double kLeastDbOfPart = 15;
constexpr size_t kMostTensorsLeadingUp = 12;

double to_db(double noise) { return -10 * std::log10(std::max(noise, 1e-20)); }

// What rounding does to a magnitude.
class Rounding {
 public:
  explicit Rounding(const std::optional<Encoding>& encoding) : step_(encoding ? encoding->scale[0] : 0) {}

  bool erases(double x) const { return x < step_at(x) / 2; }
  double error(double x) const {
    if (step_ == 0 && x > kLargestHalf) return x;
    return erases(x) ? x : step_at(x) / std::sqrt(12.0);
  }

 private:
  // HTP need not keep subnormal halves.
  double step_at(double x) const { return step_ > 0 ? step_ : x < 0x1p-14 ? 0x1p-14 : x * 0x1p-10 * 0.75; }

  double step_;
};

// The mean of a function over the magnitudes, with each octave taken at its middle. Zeros count as 0.
template <class Function>
double mean_over(const ValueStatistics& known, const Function& function) {
  double sum = 0;
  for (const auto& [exponent, count] : known.octaves)
    sum += static_cast<double>(count) * function(std::ldexp(std::sqrt(2.0), exponent));
  return sum / static_cast<double>(std::max<int64_t>(known.count, 1));
}

// Zeros are left out.
double median_magnitude(const ValueStatistics& known) {
  int64_t left = 0;
  for (const auto& [exponent, count] : known.octaves) left += count;
  for (const auto& [exponent, count] : known.octaves) {
    if ((left -= 2 * count) <= 0) return std::ldexp(std::sqrt(2.0), exponent);
  }
  return 0;
}

bool is_held_exactly(const ValueStatistics& known, const std::optional<Encoding>& encoding) {
  constexpr float kLargestWholeHalf = 2048;
  if (!known.is_whole) return false;
  if (!encoding) return std::max(known.below.peaks.largest, known.above.peaks.largest) <= kLargestWholeHalf;
  return encoding->dequantize(encoding->quantize(1)) == 1;
}

// Noise over signal in what the op gives.
double noise_through(Fragility fragility, const Graph& graph, const Node& node, const ValueStatistics& known,
                     const std::optional<Encoding>& encoding) {
  if (known.octaves.empty() || is_held_exactly(known, encoding)) return 0;
  const Rounding rounding(encoding);
  const double least = std::ldexp(std::sqrt(2.0), known.octaves.begin()->first);
  const auto absolute = [&] { return mean_over(known, [&](double x) { return squared(rounding.error(x)); }); };
  switch (fragility) {
    case Fragility::kRoot:
      return mean_over(known, [&](double x) { return rounding.erases(x) ? x : squared(rounding.error(x)) / (4 * x); }) /
             mean_over(known, [](double x) { return x; });
    case Fragility::kLog: {  // The logarithm of zero saturates at the least that was seen.
      const auto error = [&](double x) { return rounding.erases(x) ? std::log(x / least) : rounding.error(x) / x; };
      return mean_over(known, [&](double x) { return squared(error(x)); }) /
             mean_over(known, [](double x) { return squared(std::log(x)); });
    }
    case Fragility::kDivisor: {  // A tiny least divisor is an epsilon over a zero numerator: no error.
      constexpr double kLargestEpsilon = 2e-6;
      const auto is_epsilon = [&](double x) { return x == least && x < kLargestEpsilon; };
      return mean_over(known, [&](double x) { return is_epsilon(x) ? 0 : squared(rounding.error(x) / x); });
    }
    case Fragility::kAngle:
      return absolute();
    case Fragility::kGrid: {  // In pixels.
      const Shape& image = graph.shape(node.input());
      return absolute() * squared(static_cast<double>(*std::max_element(image.begin() + 2, image.end())) / 2);
    }
    case Fragility::kIndex:  // The share that lands on another integer.
      return std::sqrt(absolute());
  }
  return 0;
}

std::string_view describe(Fragility fragility) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"a root over a wide range", "a logarithm over a wide range",
                                       "a divisor with a wide range", "an angle", "a sampling grid", "an index"});
  return kWords[static_cast<size_t>(fragility)];
}

class Widener {
 public:
  Widener(Calibration& calibration, const Plan& plan, Report& report)
      : calibration_(calibration),
        graph_(calibration.graph()),
        groups_(calibration.groups()),
        plan_(plan),
        wide_(with_16_bit_activations(plan.scheme)),
        report_(report) {}

  void visit(const Node& node) {
    const std::optional<LayerId> layer = calibration_.layers().layer_of(node.id);
    if (!layer) return;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const std::optional<Fragility> fragility = fragility_of(graph_, node, slot);
      if (fragility && groups_.index_for(node.input(slot))) visit_operand(node, node.input(slot), *fragility);
    }
    if (!groups_.index_for(node.output())) return;
    const int bits = plan_.scheme.activation_bits;
    const auto* softmax = node.op.get_if<ops::Softmax>();
    if (softmax != nullptr && !softmax->log && bits == 8) {
      const double db = db_within(node.output(), node.output(), bits);
      if (db < kLeastDbOfSoftmax) widen({&node}, wide_, "a Softmax over many values", db);
    }
    if (node.op.is<ops::Concat>()) visit_parts(node);
    for (const ValueId input : node.inputs) {
      if (is_state(input)) visit_reader_of_state(node, input);
    }
    // A small slice of an input gets fp16, which costs nothing: the input is then quantized for each part, and sliced
    // afterwards.
    if (takes_part_of_an_input(graph_, node) && groups_.index_for(node.input()) && !groups_.passes_on(node, 0)) {
      const double db = db_within(node.output(), node.input(), bits);
      if (db < least_db()) widen({&node}, kFp16, "a small part of an input", db);
    }
  }

  Choices take_choices() { return std::move(choices_); }

 private:
  Encoding encoding_of(ValueId value, int bits) { return calibration_.encoding(*groups_.index_for(value), bits); }
  bool is_signed(ValueId value) const {
    const ValueStatistics& known = calibration_.statistics_of(value);
    return known.below.peaks.largest > 0 && known.above.peaks.largest > 0;
  }
  float width_of(ValueId value) const {
    const ValueStatistics& known = calibration_.statistics_of(value);
    return known.below.peaks.largest + known.above.peaks.largest;
  }
  double least_db() const { return plan_.scheme.activation_bits == 8 ? kLeastDbAt8Bits : kLeastDbAt16Bits; }
  double db_within(ValueId part, ValueId whole, int bits) {
    return to_db(own_noise(calibration_.statistics_of(part), encoding_of(whole, bits)));
  }

  // The Concat and those after it, if they lead to nothing but outputs.
  bool collect_joins_into_outputs(const Node& node, std::vector<const Node*>& joins) const {
    if (node.op.is<ops::Concat>()) joins.push_back(&node);
    return std::ranges::all_of(graph_.uses(node.output()), [&](Use use) {
      const Node& reader = graph_.node(use.node);
      return (is_view(reader) || reader.op.is<ops::Concat>()) && collect_joins_into_outputs(reader, joins);
    });
  }

  // Widens a Concat whose range is too coarse for one of its inputs. The SQNR threshold is lower inside the model than
  // at an output, since a small part may matter little there.
  void visit_parts(const Node& concat) {
    const int bits = plan_.scheme.activation_bits;
    std::vector<const Node*> joins;
    const bool is_output = collect_joins_into_outputs(concat, joins);
    if (!is_output) joins = {&concat};
    for (const ValueId part : concat.inputs) {
      if (!groups_.index_for(part) || width_of(concat.output()) <= kUnlikeRanges * width_of(part)) continue;
      const double db = db_within(part, concat.output(), bits);
      if (db >= (is_output ? least_db() : kLeastDbOfPart)) continue;
      const bool takes_fp16 = is_output && calibration_.options().target.has_fp16 &&
                              width_of(concat.output()) < kLargestHalf &&
                              db_within(part, concat.output(), 16) < kLeastDbAt16Bits;
      if (takes_fp16 || bits == 8) widen(joins, takes_fp16 ? kFp16 : wide_, "a small part beside large ones", db);
    }
  }

  bool is_state(ValueId value) const {
    const Node* producer = graph_.producer(value);
    if (producer != nullptr)
      return (is_view(*producer) || takes_part_of_an_input(graph_, *producer)) && is_state(producer->input());
    const std::optional<size_t> group = groups_.index_for(value);
    return group && groups_[*group].is_state;
  }

  // The way from the node to an output, if it is short and has no product or function on it.
  bool collect_way_out(const Node& node, size_t ops_left, std::vector<const Node*>& way) const {
    const bool moves = is_view(node) || node.op.is<ops::Concat>();
    if (!moves && (!node.op.is<ops::Binary>() || ops_left == 0)) return false;
    const bool leads_out =
        graph_.is_output(node.output()) || std::ranges::any_of(graph_.uses(node.output()), [&](Use use) {
          return collect_way_out(graph_.node(use.node), moves ? ops_left : ops_left - 1, way);
        });
    if (leads_out && !is_view(node)) way.push_back(&node);
    return leads_out;
  }

  // Widens the ops that update accumulating state, such as an LSTM's cell. Such state keeps each rounding error for
  // many steps, and a few large cells make the encoding too coarse for the rest.
  void visit_reader_of_state(const Node& reader, ValueId state) {
    constexpr size_t kMostOps = 4;
    std::vector<const Node*> way;
    if (!reader.op.is<ops::Binary>() || !collect_way_out(reader, kMostOps, way)) return;
    const double typical = median_magnitude(calibration_.statistics_of(state));
    const auto db_with = [&](int bits) {
      return to_db(squared(Rounding(encoding_of(state, bits)).error(typical) / typical));
    };
    const int bits = plan_.scheme.activation_bits;
    if (typical == 0 || db_with(bits) >= least_db()) return;
    const bool takes_fp16 =
        db_with(16) < kLeastDbAt16Bits && calibration_.options().target.has_fp16 && width_of(state) < kLargestHalf;
    if (takes_fp16 || bits == 8) widen(way, takes_fp16 ? kFp16 : wide_, "state that accumulates", db_with(bits));
  }

  void visit_operand(const Node& node, ValueId operand, Fragility fragility) {
    // A quotient by something that passes through zero is unbounded at any precision.
    if (fragility == Fragility::kDivisor && is_signed(operand)) return;
    const auto db_with = [&](const std::optional<Encoding>& encoding) {
      return to_db(noise_through(fragility, graph_, node, calibration_.statistics_of(operand), encoding));
    };
    const int bits = plan_.scheme.activation_bits;
    const double least = least_db();
    const double planned = db_with(encoding_of(operand, bits));
    if (planned >= least) return;
    const double in_16_bits = db_with(encoding_of(operand, 16));
    constexpr double kWorthFp16Db = 6;
    const bool takes_fp16 = in_16_bits < least && calibration_.options().target.has_fp16 &&
                            db_with(std::nullopt) > in_16_bits + kWorthFp16Db && width_of(operand) < kLargestHalf;
    if (takes_fp16 || bits == 8)
      widen(leading_up_to(node, operand, fragility), takes_fp16 ? kFp16 : wide_, describe(fragility), planned);
  }

  // The op and the nodes that compute its operand: back to the squares in a sum of squares, or along the arithmetic of
  // a position.
  std::vector<const Node*> leading_up_to(const Node& last, ValueId operand, Fragility fragility) const {
    const bool is_energy =
        fragility == Fragility::kRoot || fragility == Fragility::kLog || fragility == Fragility::kDivisor;
    std::vector<const Node*> nodes = {&last};
    std::vector<ValueId> values = {operand};
    for (size_t next = 0; next < std::min(values.size(), kMostTensorsLeadingUp); ++next) {
      const Node* node = graph_.producer(behind_views(graph_, values[next]));
      if (node == nullptr || std::ranges::find(nodes, node) != nodes.end()) continue;
      nodes.push_back(node);
      const Op& op = node->op;
      const bool is_square = node->inputs.size() == 2 && node->input(0) == node->input(1);
      const bool carries_on = op.is<ops::Binary>() || op.is<ops::Clamp>() || op.is<ops::Select>() ||
                              op.is<ops::Reduce>() || op.is<ops::CumSum>() || op.selects_values() ||
                              fragility_of(graph_, *node, 0) == Fragility::kRoot || (is_energy && sums_energies(*node));
      if (!carries_on || is_square) continue;
      for (const ValueId input : node->inputs) {
        if (groups_.index_for(input) && !(is_energy && is_signed(input))) values.push_back(input);
      }
    }
    return nodes;
  }

  // Whether the node has a float weight with no negative element, as a bank of mel filters does.
  bool sums_energies(const Node& node) const {
    return has_float_weight(graph_, node) && range_of(*graph_.constant(node.input(1))).below == 0;
  }

  void widen(const std::vector<const Node*>& nodes, const Scheme& scheme, std::string_view what, double db) {
    Sources names;
    for (const Node* node : nodes) {
      const LayerId layer = *calibration_.layers().layer_of(node->id);
      const auto known = choices_.find(layer);
      if (plan_.layers.contains(layer) || (known != choices_.end() && known->second.rung() >= scheme.rung())) continue;
      choices_.insert_or_assign(layer, scheme);
      names.push_back(layer_name(*node));
    }
    if (names.empty()) return;
    report_.push_back({Remark::Kind::kRewrite, "fragile-arithmetic", std::move(names),
                       fmt::format("{} would have about {:.0f} dB in {} bits, so it gets {}", what, std::max(0.0, db),
                                   plan_.scheme.activation_bits, scheme.name)});
  }

  Calibration& calibration_;
  const Graph& graph_;
  const Groups& groups_;
  const Plan& plan_;
  Scheme wide_;
  Report& report_;
  Choices choices_;
};

}  // namespace

std::optional<Fragility> fragility_of(const Graph& graph, const Node& node, size_t slot) {
  using enum Fragility;
  if (const auto* unary = node.op.get_if<ops::Unary>()) {
    const Unary kind = unary->kind;
    if (kind == Unary::kSqrt) return kRoot;
    if (kind == Unary::kLog) return kLog;
    if (kind == Unary::kReciprocal) return kDivisor;
    if (kind == Unary::kSin || kind == Unary::kCos || kind == Unary::kTan) return kAngle;
    if (kind == Unary::kFloor || kind == Unary::kCeil || kind == Unary::kRound) return kIndex;
  } else if (const auto* binary = node.op.get_if<ops::Binary>()) {
    if (binary->kind == Binary::kDiv && slot == 1) return kDivisor;
    if ((binary->kind == Binary::kMod || binary->kind == Binary::kFMod) && slot == 0) return kAngle;
    const Tensor* exponent = binary->kind == Binary::kPow && slot == 0 ? graph.constant(node.input(1)) : nullptr;
    const float power = exponent != nullptr && exponent->type.elements() == 1 ? exponent->to_floats()[0] : 1;
    if (power < 1) return power < 0 ? kDivisor : kRoot;
  } else if (const auto* cast = node.op.get_if<ops::Cast>()) {
    if (is_integer(cast->to) && size_of(cast->to) >= 4) return kIndex;  // Narrower types hold pixels or audio.
  } else if (node.op.is<ops::GridSample>() && slot == 1) {
    return kGrid;
  }
  return std::nullopt;
}

Choices narrow_products_after_softmax(Calibration& calibration, const Plan& plan, const Choices& widened) {
  Choices choices;
  if (plan.scheme.activation_bits != 8 || calibration.sample_count() == 0) return choices;
  const Graph& graph = calibration.graph();
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    const Node* softmax = node.op.is<ops::MatMul>() ? graph.producer_if<ops::Softmax>(node.input()) : nullptr;
    const std::optional<size_t> group =
        softmax != nullptr ? calibration.groups().index_for(node.input()) : std::nullopt;
    if (!group || !widened.contains(*calibration.layers().layer_of(softmax->id))) continue;
    const double noise = own_noise(calibration.statistics_of(node.input()), calibration.calibrated_encoding(*group, 8));
    if (to_db(noise) >= kLeastDbAt8Bits) choices.emplace(*calibration.layers().layer_of(id), plan.scheme);
  }
  return choices;
}

Choices widen_fragile_layers(Calibration& calibration, const Plan& plan, Report& report) {
  Widener widener(calibration, plan, report);
  for (const NodeId id : calibration.graph().sorted_nodes()) widener.visit(calibration.graph().node(id));
  return widener.take_choices();
}

double own_noise(const ValueStatistics& known, const std::optional<Encoding>& encoding) {
  if (known.octaves.empty() || is_held_exactly(known, encoding)) return 0;
  const Rounding rounding(encoding);
  return mean_over(known, [&](double x) { return squared(rounding.error(x)); }) / mean_over(known, squared);
}

}  // namespace npuc::calibrate
