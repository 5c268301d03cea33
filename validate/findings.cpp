#include "validate/findings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::validation {

LayerSums& LayerSums::operator+=(const LayerSums& other) {
  accumulated += other.accumulated;
  own += other.own;
  float_values += other.float_values;
  quantized_values += other.quantized_values;
  saturated += other.saturated;
  return *this;
}

std::optional<double> LayerFigures::range_used() const {
  if (!storage.encoding) return std::nullopt;
  const double width = storage.range().width();
  const auto steps = static_cast<double>(storage.encoding->max() - storage.encoding->min());
  const double used = width > 0 ? std::min(sums.quantized_values.width() / width, 1.0) : 0;
  return (std::round(used * steps) + 1) / (steps + 1);
}

std::string_view to_string(Cause cause) {
  constexpr std::array kNames = {"range too narrow", "range too wide", "outlier",  "coarse weights",
                                 "repair",           "fp16 overflow",  "rounding", "other weights"};
  return kNames.at(static_cast<size_t>(cause));
}

std::string Findings::remedy_option(bool wraps) const {
  spelled::Entries entries;
  for (const Remedy& remedy : remedies) entries.emplace_back(remedy.glob, remedy.scheme);
  return entries.empty() ? "" : spelled::words_by_name("layers", entries, wraps);
}

std::string Findings::verdict() const {
  const auto worst = std::ranges::min_element(outputs, {}, [](const OutputFigures& output) {
    return std::tuple(output.agreement.has_value(), output.agreement, output.difference.sqnr_db());
  });
  const std::string subject = fmt::format("{} {}", outputs.size() > 1 ? "The worst output," : "The output",
                                          quote(worst->name) + (outputs.size() > 1 ? "," : ""));
  std::string state = "is at " + format_db(worst->difference.sqnr_db());
  if (worst->difference.sqnr_db() == kMostDb) state = "is exact";
  if (worst->difference.sqnr_db() == -kMostDb)
    state = worst->difference.broken > 0 ? "has NaN or infinity" : "is all noise";
  if (worst->agreement) state = "agrees in " + format_share(*worst->agreement) + " of its elements";

  std::string who =
      fmt::format("{} {} to blame.", count_of(std::ssize(blame), "layer"), blame.size() == 1 ? "is" : "are");
  if (is_spread) who = "No layer stands out: the error is spread over many, and these add the most.";
  if (blame.empty()) who = "No layer is to blame.";
  if (!sees_layers) who = "This file hides its layers; to blame them, validate the .npuc file.";
  return fmt::format("{} {} over {}{}. {}", subject, state, count_of(samples, "sample"),
                     is_streamed ? ", streamed" : "", who);
}

std::vector<std::string> Findings::misses() const {
  std::vector<std::string> sentences;
  for (const OutputFigures& output : outputs) {
    if (!output.misses()) continue;
    sentences.push_back(fmt::format("the output {} has an SQNR of {:.2f} dB, and {} asks for {:g}", quote(output.name),
                                    output.difference.sqnr_db(), spelled::option("min_sqnr"), *output.min_sqnr_db));
  }
  for (const std::string& name : lacking) {
    sentences.push_back(fmt::format("the quantized model lacks the output {}, which has a threshold; {} leaves it out",
                                    quote(name), spelled::option("ignore")));
  }
  return sentences;
}

bool Findings::has_thresholds() const {
  return !lacking.empty() ||
         std::ranges::any_of(outputs, [](const OutputFigures& output) { return output.min_sqnr_db.has_value(); });
}

std::string format_db(double db) {
  if (db == kMostDb) return "exact";
  return db == -kMostDb ? "broken" : fmt::format("{:.1f} dB", db);
}

std::string format_share(double share) {
  if (share > 0 && share < 1e-4) return "<0.01%";
  if (share < 1 && share > 0.9999) return ">99.99%";
  if (share == 0 || share == 1) return share == 0 ? "0%" : "100%";
  return fmt::format("{:.{}f}%", 100 * share, share < 0.01 || share > 0.99 ? 2 : 1);
}

}  // namespace npuc::validation
