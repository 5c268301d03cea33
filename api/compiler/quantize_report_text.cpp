#include "api/compiler/compile_report.h"
#include "api/compiler/quantize_report.h"
#include "core/support/error.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc {
namespace {

std::string shares_text(const std::map<std::string, int64_t>& multiply_adds) {
  double total = 0;
  for (const auto& [scheme, count] : multiply_adds) total += static_cast<double>(count);
  std::vector<std::string> shares;
  for (const auto& [scheme, count] : multiply_adds)
    shares.push_back(fmt::format("{:.1f}% {}", 100 * static_cast<double>(count) / total, scheme));
  return shares.size() > 1 ? fmt::format("Multiply-adds: {}\n", join(shares)) : "";
}

std::string widened_text(const std::vector<LayerScheme>& widened, bool verbose) {
  constexpr size_t kMostListed = 12;
  if (widened.empty()) return "";
  std::string text = fmt::format("Widened {}", count_of(std::ssize(widened), "layer"));
  if (verbose || widened.size() <= kMostListed) {
    spelled::Entries entries;
    for (const LayerScheme& layer : widened) entries.emplace_back(layer.glob, layer.scheme);
    return fmt::format("{}:\n  {}\n", text, spelled::words_by_name("layers", entries, true));
  }
  std::map<std::string, int> counts;
  for (const LayerScheme& layer : widened) ++counts[layer.scheme];
  std::vector<std::string> parts;
  for (const auto& [scheme, count] : counts) parts.push_back(fmt::format("{} to {}", count, scheme));
  return fmt::format("{}: {}; {} lists them\n", text, join(parts), spelled::on("verbose"));
}

}  // namespace

std::string quantize_report_text(const QuantizeSummary& summary, const std::vector<Decision>& decisions, bool verbose) {
  if (!summary.meets_target()) {
    return fmt::format(
        "{} dB cannot be reached on {}: the best is {:.1f} dB{}\n", summary.target_sqnr.value_or(0), summary.target,
        summary.deciding_db,
        summary.widened.empty() ? "" : ", with " + count_of(std::ssize(summary.widened), "layer") + " widened");
  }
  std::string text = decisions_text(decisions, verbose);
  text += widened_text(summary.widened, verbose) + shares_text(summary.multiply_adds);
  std::string scheme = summary.multiply_adds.empty() ? summary.scheme : summary.multiply_adds.begin()->first;
  if (scheme == "auto") scheme = "8a8w";
  if (summary.multiply_adds.size() > 1 || !summary.widened.empty()) scheme = "mixed precision";
  text += fmt::format("Quantized to {} for {}, from {}", scheme, summary.target,
                      summary.samples > 0 ? count_of(summary.samples, "sample") : "the encodings alone");
  if (summary.sqnr_db) {
    std::string where =
        summary.scored_samples < summary.samples ? fmt::format("{} of them", summary.scored_samples) : "them";
    if (summary.is_held_out) where = count_of(summary.scored_samples, "held-out sample");
    text += fmt::format("; on {} the worst output has {:.1f} dB", where, *summary.sqnr_db);
  }
  return text + "\n";
}

}  // namespace npuc
