#include "api/compiler/compile_report.h"
#include "api/compiler/quantize_report.h"
#include "core/support/error.h"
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

}  // namespace

std::string quantize_report_text(const QuantizeSummary& summary, const std::vector<Decision>& decisions, bool verbose) {
  if (!summary.meets_target()) {
    return fmt::format("{} dB cannot be reached on {}: the best is {:.1f} dB{}\n", summary.target_sqnr.value_or(0),
                       summary.target, summary.sqnr_db.value_or(0),
                       summary.widened.empty() ? "" : ", with every layer widened");
  }
  std::string text = decisions_text(decisions, verbose);
  if (!summary.widened.empty()) text += fmt::format("Widened {}:\n", count_of(std::ssize(summary.widened), "layer"));
  for (const LayerScheme& layer : summary.widened)
    text += fmt::format("  --layer {}\n", shell_quote(layer.glob + "=" + layer.scheme));
  text += shares_text(summary.multiply_adds);
  std::string scheme = summary.multiply_adds.empty() ? summary.scheme : summary.multiply_adds.begin()->first;
  if (summary.multiply_adds.size() > 1) scheme = "mixed precision";
  text += fmt::format("Quantized to {} for {}, from {}", scheme, summary.target,
                      summary.samples > 0 ? count_of(summary.samples, "sample") : "the encodings alone");
  if (summary.sqnr_db) text += fmt::format("; on them the worst output has {:.1f} dB", *summary.sqnr_db);
  return text + "\n";
}

}  // namespace npuc
