#include "validate/matching.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"
#include "validate/metrics.h"

namespace npuc::validation {
namespace {

constexpr double kSurelyAlikeDb = 25;  // A tensor of the same name with this SQNR is matched without a search.
constexpr double kAlikeDb = 10;        // Unrelated tensors stay below this SQNR.
constexpr double kClearlyBetterDb = 6;

// Cross-layer equalization scales a layer's channels, and the next layer scales them back. A layer's result that
// differs by more than rounding explains is taken to be rescaled, and left unmatched, if the values agree again within
// this many layers.
constexpr int kLongestRescaling = 3;

struct Candidate {
  Match match;
  double db = -kMostDb;
};

// Marks a value that looks rescaled: where that began, the SQNR there, and how many layers have followed.
struct Doubt {
  ValueId first;
  double db = 0;
  int layers = 0;
};

// Axes of size 1 do not count: a 1-D model that was made legal for HTP has one more.
bool has_shape(const FloatTensor& tensor, Shape shape) {
  Shape own = tensor.origin().shape;
  std::erase(own, 1);
  std::erase(shape, 1);
  return own == shape;
}

class Matcher {
 public:
  Matcher(const Models& models, const FloatRun& sample)
      : models_(models), graph_(models.replay.graph()), sample_(sample) {
    for (const FloatTensor& tensor : models.reference.tensors()) {
      if (holds_reals(type_of(tensor))) by_size_[type_of(tensor).elements()].push_back(&tensor);
    }
    for (size_t index = 0; index < graph_.value_count(); ++index) {
      for (const Origin& origin : graph_.origins(static_cast<ValueId>(index))) {
        if (const FloatTensor* tensor = models.reference.find(origin.name)) reserved_.insert(tensor->value());
      }
    }
  }

  Matches match() {
    constexpr int kMostRounds = 4;
    for (int round = 1;; ++round) {
      const size_t trusted = trusted_.size();
      may_doubt_ = round < kMostRounds;
      matches_.assign(graph_.value_count(), {});
      doubts_.assign(graph_.value_count(), {});
      taken_.clear();
      confirmed_.clear();
      models_.replay.run_all([&](ValueId value) { return models_.edges.real_input(sample_.inputs, value); },
                             [&](const Replay::Step& step) { return visit(step); });
      const size_t released = std::erase_if(
          reserved_, [&](ValueId value) { return wanted_.contains(value) && !confirmed_.contains(value); });
      if ((trusted_.size() == trusted && released == 0) || round == kMostRounds) return std::move(matches_);
    }
  }

 private:
  const TensorType& type_of(const FloatTensor& tensor) const { return models_.reference.graph().type(tensor.value()); }

  const std::vector<float>& fingerprint_of(const FloatTensor& tensor) {
    const auto [entry, is_new] = fingerprints_.try_emplace(&tensor);
    if (is_new) entry->second = fingerprint(sample_.activations[index_of(tensor.value())], tensor.origin());
    return entry->second;
  }

  double nearness(const FloatTensor& tensor, const std::vector<float>& values) {
    return Difference::between(fingerprint_of(tensor), values).sqnr_db();
  }

  Candidate by_name(const Replay::Step& step) {
    const TensorType& type = graph_.type(step.value);
    std::vector<Origin> origins = graph_.origins(step.value);
    if (const std::string* port = models_.edges.name_of(step.value)) {
      Origin origin = layout_of(graph_, {graph_.value_name(step.value), step.value});
      origin.name = *port;
      origins = {std::move(origin)};
    }
    Candidate best;
    for (const Origin& origin : origins) {
      const FloatTensor* tensor = models_.reference.find(origin.name);
      if (tensor == nullptr || type_of(*tensor).elements() != type.elements()) continue;
      if (holds_reals(type_of(*tensor)) != holds_reals(type)) continue;
      const double db = std::max(nearness(*tensor, fingerprint(step.exact, origin)),
                                 nearness(*tensor, fingerprint(step.held, origin)));
      if (db < kAlikeDb && !has_shape(*tensor, origin.shape)) continue;
      if (best.match.tensor == nullptr || db > best.db + kClearlyBetterDb) best = {{tensor, origin}, db};
    }
    return best;
  }

  // How near the value should be to its float tensor, given the rounding of its node's constants.
  double expected_db(const Replay::Step& step) const {
    const Tensor exact = as_float32(step.exact);
    const double signal = Difference::between(exact.values<float>(), exact.values<float>()).signal;
    return ratio_db(signal, models_.replay.rounding_noise(step));
  }

  // Whether Converts and views alone lead from `start` to a value with the float tensor's name.
  bool is_copied_to(ValueId start, const FloatTensor& tensor) const {
    for (std::vector<ValueId> pending = {start}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      for (const Origin& origin : graph_.origins(value)) {
        const FloatTensor* named = models_.reference.find(origin.name);
        if (named != nullptr && named->value() == tensor.value()) return true;
      }
      for (const Use use : graph_.uses(value)) {
        const Node& reader = graph_.node(use.node);
        if (is_view(reader) || reader.op.is<ops::Convert>()) pending.push_back(reader.output());
      }
    }
    return false;
  }

  // Finds the nearest float tensor that no other value has taken. A tie goes to the first one with the value's shape.
  Candidate by_search(const Replay::Step& step) {
    Candidate best;
    std::set<std::pair<Shape, Ints>> tried;
    for (const Origin& origin : graph_.origins(step.value)) {
      if (!tried.emplace(origin.shape, origin.permutation).second) continue;
      const std::vector<float> values = fingerprint(step.exact, origin);
      if (std::ranges::all_of(values, [](float value) { return value == 0; })) continue;
      // A few numbers may well be near those of some tensor by chance.
      const double least = values.size() < 8 ? 4 * kAlikeDb : kAlikeDb;
      for (const FloatTensor* tensor : by_size_[element_count(origin.shape)]) {
        if (taken_.contains(tensor->value())) continue;
        const double db = nearness(*tensor, values);
        const bool wins_tie = best.match.tensor != nullptr && db == best.db && has_shape(*tensor, origin.shape) &&
                              !has_shape(*best.match.tensor, origin.shape);
        if (db >= least && (db > best.db || wins_tie)) best = {{tensor, origin}, db};
      }
    }
    const bool is_near =
        best.db >= kSurelyAlikeDb || (best.match.tensor != nullptr && multiplies(*graph_.producer(step.value)) &&
                                      best.db + kClearlyBetterDb >= expected_db(step));
    if (!is_near) return {};
    wanted_.insert(best.match.tensor->value());
    return reserved_.contains(best.match.tensor->value()) && !is_copied_to(step.value, *best.match.tensor) ? Candidate{}
                                                                                                           : best;
  }

  // Whether the value has been through the clamp that follows its tensor: its encoding cuts where the clamp would, and
  // the quantized graph has no such clamp to come, or one that is left with nothing to do.
  bool is_clamped(const Replay::Step& step, const Match& match, const FloatTensor& clamped) {
    const Storage& storage = models_.replay.storage(step.value);
    if (!storage.encoding || !storage.encoding->is_per_tensor()) return false;
    const Encoding& encoding = *storage.encoding;
    const Node* clamp = sole_reader_past_views(models_.reference.graph(), match.tensor->value());
    const ops::Bounds bounds = clamp->op.get<ops::Clamp>().bounds;
    const bool cuts_low = std::isfinite(bounds.min) && encoding.quantize(bounds.min) == encoding.min();
    const bool cuts_high = std::isfinite(bounds.max) && encoding.quantize(bounds.max) == encoding.max();
    const std::vector<float> held = fingerprint(step.held, match.layout);
    return (cuts_low || cuts_high) && Difference::between(fingerprint_of(clamped), held).noise <=
                                          Difference::between(fingerprint_of(*match.tensor), held).noise;
  }

  std::optional<Doubt> doubt_about(const Replay::Step& step, const Candidate& found) {
    const Node* node = graph_.producer(step.value);
    if (node == nullptr || !may_doubt_) return std::nullopt;
    const bool is_weighted = ops::is_weighted(node->op);
    for (const ValueId input : node->inputs) {
      std::optional<Doubt> doubt = doubts_[index_of(input)];
      if (!doubt) continue;
      const bool is_matched = found.match.tensor != nullptr;
      if (is_matched && found.db >= std::max(doubt->db + kAlikeDb, 2 * kAlikeDb)) return std::nullopt;
      doubt->layers += is_weighted ? 1 : 0;
      if (doubt->layers <= kLongestRescaling && !graph_.is_output(step.value)) return doubt;
      trusted_.insert(doubt->first);
      return std::nullopt;
    }
    const bool is_suspect = found.match.tensor != nullptr && found.db < kSurelyAlikeDb && is_weighted &&
                            !trusted_.contains(step.value) && !graph_.is_output(step.value);
    if (is_suspect && found.db + kBeyondRoundingDb < expected_db(step)) return Doubt{step.value, found.db};
    return std::nullopt;
  }

  Candidate find(const Replay::Step& step) {
    const Node* node = graph_.producer(step.value);
    Candidate found = by_name(step);
    bool is_inherited = false;
    const bool is_convert = node != nullptr && node->op.is<ops::Convert>();
    if (is_convert && matches_[index_of(node->input())] && found.db < kSurelyAlikeDb && !graph_.is_output(step.value)) {
      // A Convert matches the same tensor as its input, unless its own name says that its encoding does a clamp's work.
      const Match& before = *matches_[index_of(node->input())];
      is_inherited =
          found.match.tensor == nullptr || found.match.tensor != models_.reference.after_clamp(*before.tensor);
      if (is_inherited) found = {before, kMostDb};
    }
    if (!holds_reals(graph_.type(step.value))) return found;
    if (found.db >= kSurelyAlikeDb && !is_inherited) confirmed_.insert(found.match.tensor->value());
    if (models_.edges.name_of(step.value) != nullptr) return found;
    if (found.db < kSurelyAlikeDb) {
      const Candidate other = by_search(step);
      if (other.match.tensor != nullptr && other.db > found.db + kClearlyBetterDb) found = other;
    }
    while (found.match.tensor != nullptr) {
      const FloatTensor* clamped = models_.reference.after_clamp(*found.match.tensor);
      if (clamped == nullptr || !is_clamped(step, found.match, *clamped)) break;
      found.match.tensor = clamped;
    }
    return found;
  }

  // A Transpose that the layout added matches the same float tensor as its input, even if the names differ.
  std::optional<Match> through_view(ValueId value) const {
    const Node* node = graph_.producer(value);
    if (node == nullptr || !is_view(*node) || !matches_[index_of(node->input())]) return std::nullopt;
    const Match& before = *matches_[index_of(node->input())];
    const std::vector<Origin>& origins = graph_.origins(value);
    const auto same = std::ranges::find(origins, before.layout.name, &Origin::name);
    return same != origins.end() && !graph_.is_output(value) ? std::optional(Match{before.tensor, *same})
                                                             : std::nullopt;
  }

  Tensor visit(const Replay::Step& step) {
    const size_t index = index_of(step.value);
    const std::optional<Match> viewed = through_view(step.value);
    const Candidate found = viewed ? Candidate{*viewed, kMostDb} : find(step);
    doubts_[index] = doubt_about(step, found);
    if (doubts_[index] || found.match.tensor == nullptr) return step.held;
    matches_[index] = found.match;
    taken_.insert(found.match.tensor->value());
    return models_.reference.read(sample_.activations, *found.match.tensor, found.match.layout,
                                  graph_.type(step.value));
  }

  const Models& models_;
  const Graph& graph_;
  const FloatRun& sample_;
  std::map<int64_t, std::vector<const FloatTensor*>> by_size_;
  std::map<const FloatTensor*, std::vector<float>> fingerprints_;
  std::set<ValueId> trusted_;  // Values that looked rescaled, where no later layer undid the scale.

  // The four sets below hold values of the float graph. A tensor is reserved for the quantized value of the same name,
  // since others may be very near it: a product before its bias, or the steps of a GRU. It is released if a search
  // wanted it, and the value of that name did not match it.
  std::set<ValueId> reserved_;
  std::set<ValueId> wanted_;
  std::set<ValueId> confirmed_;
  std::set<ValueId> taken_;

  bool may_doubt_ = true;
  Matches matches_;
  std::vector<std::optional<Doubt>> doubts_;
};

}  // namespace

Matches match_by_value(const Models& models, const FloatRun& sample) { return Matcher(models, sample).match(); }

}  // namespace npuc::validation
