#include <algorithm>
#include <numeric>
#include <set>

#include "core/support/spelling.h"
#include "core/support/table.h"
#include "core/support/text.h"
#include "validate/report.h"

namespace npuc::validation {
namespace {

std::string blame_text(const Findings& findings) {
  std::string text;
  for (size_t rank = 0; rank < findings.blame.size(); ++rank) {
    const Culprit& culprit = findings.blame[rank];
    const LayerFigures& layer = findings.layers[culprit.layer];
    const double alone = layer.alone_db.value_or(kMostDb);
    text += fmt::format("\n{}. {} ({}): {}\n", rank + 1, quote(layer.tensor), layer.op, to_string(culprit.cause));
    text += fmt::format("   why:   {}\n", culprit.evidence);
    text += fmt::format("   alone: it leaves the worst output {}{}\n", std::abs(alone) == kMostDb ? "" : "at ",
                        format_db(alone));
    const bool is_repeated = rank > 0 && culprit.advice == findings.blame[rank - 1].advice;
    text += fmt::format("   try:   {}\n", is_repeated ? "the same" : culprit.advice);
  }
  if (!findings.remedies.empty())
    text +=
        fmt::format("\nTo widen them, give {}:\n  {}\n", spelled::command("quantize"), findings.remedy_option(true));
  return text;
}

std::string outputs_text(const Findings& findings) {
  std::vector<Row> rows = {{"SQNR", "cosine", "max error", "output", ""}};
  for (const OutputFigures& output : findings.outputs) {
    std::vector<std::string> notes;
    if (output.agreement) notes.push_back("agreement " + format_share(*output.agreement));
    if (output.top1_agreement) notes.push_back("top-1 agreement " + format_share(*output.top1_agreement));
    if (output.accuracy) {
      notes.push_back(
          fmt::format("accuracy {} (float {})", format_share(*output.accuracy), format_share(*output.float_accuracy)));
    }
    if (output.misses()) notes.push_back(fmt::format("below {:g} dB", *output.min_sqnr_db));
    const Difference& difference = output.difference;
    rows.push_back({output.agreement ? "-" : format_db(difference.sqnr_db()),
                    output.agreement ? "-" : fmt::format("{:.6f}", difference.cosine()),
                    fmt::format("{:.3g}", difference.max_error), printable(output.name), join(notes)});
  }
  std::string text = "\n" + table(rows, ">>><<", "  ");
  for (const auto& [name, mean] : findings.metrics) text += fmt::format("  {}: {:.6g}\n", printable(name), mean);
  return text;
}

// The blamed, and then those that do the most harm or have the most error, in the order of the network.
std::set<size_t> layers_to_show(const Findings& findings, size_t most) {
  std::set<size_t> shown;
  for (const Culprit& culprit : findings.blame) shown.insert(culprit.layer);
  std::vector<size_t> order(findings.layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    return std::pair(findings.layers[index].alone_db.value_or(kMostDb), findings.layers[index].sums.own.sqnr_db());
  });
  for (size_t i = 0; i < order.size() && shown.size() < most; ++i) shown.insert(order[i]);
  return shown;
}

std::string layers_text(const Findings& findings, bool every_layer) {
  constexpr size_t kMostShown = 20;
  const std::set<size_t> shown = layers_to_show(findings, every_layer ? findings.layers.size() : kMostShown);
  if (shown.empty()) return "";
  std::vector<Row> rows = {
      {"#", "so far", "own", "alone", "cosine", "max error", "saturated", "range", "type", "op", "tensor"}};
  for (const size_t index : shown) {
    const LayerFigures& layer = findings.layers[index];
    const Difference& so_far = layer.sums.accumulated;
    rows.push_back(
        {std::to_string(index + 1), format_db(so_far.sqnr_db()), format_db(layer.sums.own.sqnr_db()),
         layer.alone_db ? format_db(*layer.alone_db) : "-", fmt::format("{:.4f}", so_far.cosine()),
         fmt::format("{:.3g}", so_far.max_error), layer.storage.rounds() ? format_share(layer.saturated()) : "-",
         layer.range_used() ? format_share(*layer.range_used()) : "-", layer.type, layer.op, printable(layer.tensor)});
  }
  std::string text = "\n" + table(rows, ">>>>>>>><<<", "  ");
  if (shown.size() < findings.layers.size()) {
    text += fmt::format("These are the worst {} of {} layers; {} lists all.\n", shown.size(), findings.layers.size(),
                        spelled::on("verbose"));
  }
  return text;
}

std::string unmatched_text(const Findings& findings, bool every_name) {
  const auto line = [&](std::string_view model, const std::vector<std::string>& names) {
    if (names.empty()) return std::string();
    return fmt::format("Only in the {} model: {}\n", model, quote_list(names, every_name ? names.size() : 3));
  };
  const std::string text = line("quantized", findings.only_quantized) + line("float", findings.only_float);
  return text.empty() ? text : "\n" + text;
}

}  // namespace

std::string to_text(const Findings& findings, bool every_layer) {
  return findings.verdict() + "\n" + blame_text(findings) + outputs_text(findings) +
         layers_text(findings, every_layer) + unmatched_text(findings, every_layer);
}

}  // namespace npuc::validation
