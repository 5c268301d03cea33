// `inspect` and `bench`, for people.
#include <algorithm>
#include <map>

#include "api/runtime/internal.h"
#include "api/runtime/model_state.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "core/support/table.h"
#include "core/support/text.h"
#include "npuc/bench.h"
#include "runtime/interpreter/interpreter.h"
#include "serializer/context/serializer.h"

namespace npuc {
namespace {

// "950", "1.81 G"
std::string format_count(int64_t count) {
  if (count < 1000) return std::to_string(count);
  auto value = static_cast<double>(count) / 1000;
  std::string_view prefixes = "kMGTPE";
  for (; value >= 999.5; prefixes.remove_prefix(1)) value /= 1000;
  return fmt::format("{:.3g} {}", value, prefixes[0]);
}

// A float input is quantized on its way in, and an output dequantized on its way out. A device's caller needs these
// encodings, so look for them through the ops that only rearrange.
std::optional<ValueId> quantized_form(const Graph& graph, ValueId value, bool is_input) {
  while (!graph.encoding(value)) {
    const Node* next = is_input ? graph.sole_reader(value) : graph.producer(value);
    if (next == nullptr || (next->op.name() != "Convert" && next->op.name() != "Reinterpret" &&
                            next->op.name() != "Transpose" && next->op.name() != "Reshape")) {
      return std::nullopt;
    }
    value = is_input ? next->output() : next->input();
  }
  return value;
}

std::string edges_text(const Graph& graph) {
  std::vector<Row> rows;
  for (const bool is_input : {true, false}) {
    for (const Port& port : is_input ? graph.inputs() : graph.outputs()) {
      rows.push_back({is_input ? "input" : "output", printable(port.name), to_string(graph.type(port.value).stored())});
      const std::optional<ValueId> inner = quantized_form(graph, port.value, is_input);
      if (const std::optional<Encoding> encoding = inner ? graph.encoding(*inner) : std::nullopt) {
        rows.back().push_back(fmt::format("quantized as {}: {}", name_of(encoding->dtype), to_string(*encoding)));
      }
    }
  }
  return table(rows, "<<<<", "  ");
}

struct Totals {
  int64_t ops = 0;
  int64_t multiply_adds = 0;
  int64_t weight_bytes = 0;

  void add(const Totals& other) {
    ops += other.ops;
    multiply_adds = checked_add(multiply_adds, other.multiply_adds);
    weight_bytes += other.weight_bytes;
  }

  Row row(const std::string& label) const {
    return {label, std::to_string(ops), multiply_adds > 0 ? format_count(multiply_adds) : "",
            weight_bytes > 0 ? format_bytes(weight_bytes) : ""};
  }
};

// A constant counts towards the first op that reads it.
std::string partition_text(const Graph& graph, const Partition& partition, std::vector<bool>& counted, Totals& whole) {
  std::map<std::string, Totals> by_type;
  std::string reasons;
  for (const PlacedNode& placed : partition.nodes) {
    const Node& node = graph.node(placed.id);
    const Signature signature = graph.signature(node);
    Totals own{1, ops::multiply_adds(node.op, signature)};
    for (const ValueId input : node.inputs) {
      if (graph.constant(input) == nullptr || counted[index_of(input)]) continue;
      counted[index_of(input)] = true;
      own.weight_bytes += graph.type(input).bytes();
    }
    by_type[node.op.qnn_name(signature)].add(own);
    whole.add(own);
    if (!placed.reason.empty()) reasons += fmt::format("    {}: {}\n", describe(node), printable(placed.reason));
  }
  std::vector<Row> rows = {{"op", "count", "multiply-adds", "weights"}};
  for (const auto& [type, totals] : by_type) rows.push_back(totals.row(type));
  return table(rows, "<>>>", "    ") + reasons;
}

std::string graph_text(const LoweredGraph& lowered) {
  const Graph& graph = lowered.graph;
  std::vector<bool> counted(graph.value_count());
  Totals whole;
  std::string partitions;
  for (size_t index = 0; index < lowered.partitions.size(); ++index) {
    const Partition& partition = lowered.partitions[index];
    partitions += fmt::format("\n  partition {} of {}, on the {}\n", index + 1, lowered.partitions.size(),
                              partition.device == Device::kNpu ? "NPU" : "CPU");
    partitions += partition_text(graph, partition, counted, whole);
  }
  return fmt::format("\ngraph {}: {}, {} multiply-adds, {} of weights, {} of arena\n", quote(graph.name),
                     count_of(whole.ops, "op"), format_count(whole.multiply_adds), format_bytes(whole.weight_bytes),
                     format_bytes(arena_bytes(lowered))) +
         edges_text(graph) + partitions;
}

Row time_row(const OpTime& op, double total_ms) {
  const double rate = static_cast<double>(op.multiply_adds) / op.min_ms / 1e6;
  return {fmt::format("{:.3f}", op.min_ms),
          fmt::format("{:.1f}%", total_ms > 0 ? 100 * op.min_ms / total_ms : 0),
          op.multiply_adds > 0 && op.min_ms > 0 ? fmt::format("{:.1f}", rate) : "",
          op.type,
          op.kernel,
          op.sources.empty() ? "" : printable(op.sources[0])};
}

std::string profile_text(std::vector<OpTime> ops) {
  constexpr size_t kMostOps = 20;
  double total_ms = 0;
  std::map<std::pair<std::string, std::string>, OpTime> by_kernel;
  for (const OpTime& op : ops) {
    OpTime& sum = by_kernel.try_emplace({op.type, op.kernel}, OpTime{op.type, {}, op.kernel}).first->second;
    sum.multiply_adds += op.multiply_adds;
    sum.min_ms += op.min_ms;
    total_ms += op.min_ms;
  }
  std::vector<OpTime> sums;
  sums.reserve(by_kernel.size());
  for (const auto& [key, sum] : by_kernel) sums.push_back(sum);

  const auto slowest_first = [&](std::vector<OpTime>& items, size_t most, const std::string& last_heading) {
    std::ranges::stable_sort(items, std::greater{}, &OpTime::min_ms);
    std::vector<Row> rows = {{"ms", "share", "GMAC/s", "op", "kernel", last_heading}};
    for (size_t i = 0; i < std::min(items.size(), most); ++i) rows.push_back(time_row(items[i], total_ms));
    return table(rows, ">>><<<", "  ");
  };
  return "\nby kind of op\n" + slowest_first(sums, sums.size(), "") +
         fmt::format("\nthe slowest {} of {}\n", std::min(ops.size(), kMostOps), count_of(std::ssize(ops), "op")) +
         slowest_first(ops, kMostOps, "node");
}

}  // namespace

std::string CompiledModel::to_text() const {
  const Program& program = program_of(*this);
  std::string text = fmt::format("context for {}, format version {}: {}, {} of constants\n", printable(program.target),
                                 state_->format_version, count_of(std::ssize(program.entries), "graph"),
                                 format_bytes(constant_bytes(program)));
  if (state_->open_foreign) {
    return fmt::format("ONNX file{}\n{}", program.target.empty() ? "" : " for " + printable(program.target),
                       edges_text(program.entries[0].host.graph));
  }
  for (const StatePair& pair : program.state)
    text += fmt::format("state: {} feeds {}\n", quote(pair.output), quote(pair.input));
  for (const auto& [lowered, shipped] : program.entries) text += graph_text(lowered);
  return text;
}

std::string BenchReport::to_text() const {
  return fmt::format("graph {} on the host: {} kernels, {}, {}\n", quote(graph), kernels, count_of(threads, "thread"),
                     count_of(runs, "run")) +
         table({{"load", fmt::format("{:.3f} ms", load_ms)},
                {"min", fmt::format("{:.3f} ms", min_ms)},
                {"median", fmt::format("{:.3f} ms", median_ms)}},
               "<>", "  ") +
         (profile.empty() ? "" : profile_text(profile));
}

}  // namespace npuc
