// The sections of the HTML report that are plain text and tables. Every name goes through escaped().
#include <algorithm>

#include "api/compiler/compilation.h"
#include "api/compiler/html_report.h"
#include "api/runtime/internal.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "core/support/table.h"
#include "core/support/text.h"

namespace npuc {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text))
    html +=
        std::string_view("<>&\"'").find(c) == std::string_view::npos ? std::string{c} : fmt::format("&#{};", int{c});
  return html;
}

std::string paragraphs(std::string_view text) {
  std::string html;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    html += fmt::format("<p>{}</p>\n", escaped(text.substr(start, end - start)));
  }
  return html;
}

// The first row holds the headings.
std::string html_table(const std::vector<Row>& rows) {
  constexpr size_t kMostRows = 5000;
  std::string html = "<div class=\"scroll facts\"><table>\n";
  for (size_t row = 0; row < std::min(rows.size(), kMostRows + 1); ++row) {
    html += "<tr>";
    for (const std::string& cell : rows[row])
      html += fmt::format("<{0}>{1}</{0}>", row == 0 ? "th" : "td", escaped(cell));
    html += "</tr>\n";
  }
  html += "</table></div>\n";
  if (rows.size() > kMostRows + 1)
    html += paragraphs(fmt::format("These are the first {} of {}.", kMostRows, rows.size() - 1));
  return html;
}

std::string folded(std::string_view summary, const std::string& html) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", escaped(summary), html);
}

std::string percent(double part, double whole) { return whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "-"; }

std::string name_of_node(const Node& node) {
  return node.sources.empty() ? std::string(node.op.label()) : node.sources[0];
}

std::string device_name(Device device) { return device == Device::kNpu ? "NPU" : "CPU"; }

// "16a8w" for a layer with a weight, "16-bit" for another quantized one, or else the type that it computes in.
std::string precision_of(const Graph& graph, const Node& node, Device device) {
  const bool dequantizes = node.op.is<ops::Convert>() && !graph.encoding(node.output());
  const TensorType& result = graph.type(dequantizes ? node.input() : node.output());
  if (!result.encoding) {
    if (!is_float(result.dtype)) return std::string(name_of(result.dtype));
    return device == Device::kNpu ? "fp16" : "fp32";
  }
  if (!ops::is_weighted(node.op) || !graph.encoding(node.input(1))) return fmt::format("{}-bit", result.encoding->bits);
  const Encoding& weight = *graph.encoding(node.input(1));
  return fmt::format("{}a{}w{}", result.encoding->bits, weight.bits, weight.is_per_block() ? "-block" : "");
}

double work_of(const Graph& graph, const Node& node) {
  return static_cast<double>(ops::multiply_adds(node.op, graph.signature(node)));
}

double work_of(const Graph& graph, const Partition& partition) {
  double work = 0;
  for (const PlacedNode& placed : partition.nodes) work += work_of(graph, graph.node(placed.id));
  return work;
}

std::string partitions_html(const LoweredGraph& lowered, double all_work) {
  std::vector<Row> rows = {{"#", "runs on", "ops", "multiply-adds", "from", "to", "why"}};
  for (const Partition& partition : lowered.partitions) {
    if (partition.nodes.empty()) continue;
    std::vector<std::string> reasons;
    for (const PlacedNode& placed : partition.nodes) {
      if (!placed.reason.empty() && std::ranges::count(reasons, placed.reason) == 0 && reasons.size() < 3)
        reasons.push_back(placed.reason);
    }
    rows.push_back({std::to_string(rows.size()), device_name(partition.device), std::to_string(partition.nodes.size()),
                    percent(work_of(lowered.graph, partition), all_work),
                    name_of_node(lowered.graph.node(partition.nodes.front().id)),
                    name_of_node(lowered.graph.node(partition.nodes.back().id)), join(reasons, " ")});
  }
  return html_table(rows);
}

std::string precision_html(const LoweredGraph& lowered, double all_work) {
  std::vector<Row> layers = {{"layer", "op", "precision", "runs on"}};
  std::map<std::string, std::pair<int64_t, double>> totals;  // Of ops and of their work.
  for (const Partition& partition : lowered.partitions) {
    for (const PlacedNode& placed : partition.nodes) {
      const Node& node = lowered.graph.node(placed.id);
      const std::string precision = precision_of(lowered.graph, node, partition.device);
      layers.push_back({name_of_node(node), node.op.qnn_name(lowered.graph.signature(node)), precision,
                        device_name(partition.device)});
      totals[precision].first += 1;
      totals[precision].second += work_of(lowered.graph, node);
    }
  }
  std::vector<Row> summary = {{"precision", "ops", "multiply-adds"}};
  for (const auto& [precision, total] : totals)
    summary.push_back({precision, std::to_string(total.first), percent(total.second, all_work)});
  return html_table(summary) + folded("Every layer", html_table(layers));
}

// Rewrites keep the values, and are too many to list.
std::string decisions_html(const std::vector<Decision>& decisions) {
  std::vector<Row> rows = {{"kind", "topic", "nodes", "what"}};
  for (const Decision& decision : decisions) {
    if (decision.kind != "rewrite" && decision.kind != "declined")
      rows.push_back({decision.kind, decision.topic, quote_list(decision.sources, 3), decision.message});
  }
  return rows.size() > 1 ? html_table(rows) : "";
}

}  // namespace

HtmlReport html_report(const std::vector<Entry>& entries) {
  HtmlReport report;
  for (const auto& [host, shipped] : entries) {
    double work = 0;
    for (const Partition& partition : host.partitions) work += work_of(host.graph, partition);
    const std::string title = entries.size() > 1 ? paragraphs(host.graph.name) : "";
    report.sections[HtmlReport::kPartitions] += title + partitions_html(host, work);
    report.sections[HtmlReport::kPrecision] += title + precision_html(host, work);
  }
  return report;
}

HtmlReport html_report(const Compilation& compilation) {
  HtmlReport report = html_report(program_of(compilation.model()).entries);
  if (std::string html = decisions_html(compilation.decisions()); !html.empty())
    report.sections[HtmlReport::kDecisions] = std::move(html);
  report.files_read = files_of(compilation.model());
  return report;
}

HtmlReport html_report(const Quantization& quantization) {
  const std::string text = quantization.to_text();
  const size_t last_line = text.rfind('\n', text.size() - 2) + 1;
  std::string html = paragraphs(text.substr(last_line));
  std::vector<Row> widened = {{"layer", "widened to"}};
  for (const LayerScheme& layer : quantization.widened()) widened.push_back({layer.glob, layer.scheme});
  if (widened.size() > 1) html += html_table(widened);
  html += decisions_html(quantization.decisions());
  return {{{HtmlReport::kQuantization, html}}, SourceAccess::state(quantization.model()).files};
}

HtmlReport html_report(const DeviceModel& device) {
  HtmlReport report = html_report(device.compilation);
  report.sections[HtmlReport::kDeviceCheck] = paragraphs(device.to_text());
  remember_paths(device.paths, report.files_read);
  return report;
}

HtmlReport html_report(const Estimate& estimate) {
  std::vector<Row> rows = {{"", "cycles", "spilled", "uncosted ops", "times the shipped graph's cycles"}};
  const auto add = [&](const char* title, const std::optional<NpuCost>& cost) {
    if (!cost) return;
    const double ratio =
        static_cast<double>(cost->cycles) / static_cast<double>(std::max<int64_t>(estimate.after.cycles, 1));
    rows.push_back({title, std::to_string(cost->cycles), format_bytes(cost->spilled_bytes),
                    std::to_string(cost->uncosted_ops), fmt::format("{:.2f}", ratio)});
  };
  add("The source model", estimate.before);
  add("Without the speed passes", estimate.plain);
  add("The graph that ships", estimate.after);
  return {{{HtmlReport::kEstimate, html_table(rows) + paragraphs(estimate_notes(estimate))}}};
}

HtmlReport html_failure(const char* section, const std::string& reason) {
  return {{{section, fmt::format("<div class=\"warning\">{}</div>\n",
                                 paragraphs(fmt::format("There is no {}: {}", section, reason)))}}};
}

}  // namespace npuc
