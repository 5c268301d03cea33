#include "quant/unsigned_activations.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/provenance.h"
#include "core/support/text.h"

namespace npuc::quant {
namespace {

std::optional<Encoding> unsigned_form(const std::optional<Encoding>& encoding) {
  if (!encoding || !is_signed_integer(encoding->dtype) || (encoding->bits != 8 && encoding->bits != 16))
    return std::nullopt;
  if (!encoding->round_trips() || !encoding->is_per_tensor()) return std::nullopt;
  Encoding result = *encoding;
  result.dtype = encoding->bits == 8 ? DataType::kUInt8 : DataType::kUInt16;
  result.zero_point[0] -= static_cast<int32_t>(encoding->min());
  return result;
}

// A Convert takes either sign, and so does a weighted op for its parameters. A norm's scale must be unsigned.
bool needs_unsigned(const Graph& graph, Use use) {
  const Node& reader = graph.node(use.node);
  return !reader.op.is<ops::Convert>() && !reader.op.is_on_stored_values() &&
         (use.slot == 0 || !ops::is_weighted(reader.op));
}

// For a value whose stored integers must stay: the readers that need it get a converted copy.
bool convert_for_readers(Graph& graph, ValueId value, const Encoding& encoding) {
  std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
  std::erase_if(uses, [&](Use use) { return !needs_unsigned(graph, use); });
  if (uses.empty()) return false;
  const ValueId converted = graph.add(ops::Convert{}, {value}, graph.node(uses[0].node).sources, encoding);
  copy_origins(graph, value, converted);
  for (const Use use : uses) graph.set_input(use, converted);
  return true;
}

// For a value that an op writes: those who see its bare integers get a copy converted back.
void change_in_place(Graph& graph, ValueId value, const Node& producer, const Encoding& encoding) {
  std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
  std::erase_if(uses, [&](Use use) { return !graph.node(use.node).op.is_on_stored_values(); });
  if (!uses.empty() || graph.is_output(value)) {
    const ValueId restored = graph.add(ops::Convert{}, {value}, producer.sources, graph.encoding(value));
    for (const Use use : uses) graph.set_input(use, restored);
    for (size_t port = 0; port < graph.outputs().size(); ++port) {
      if (graph.outputs()[port].value == value) graph.set_output(port, restored);
    }
  }
  graph.set_encoding(value, encoding);
}

bool only_bare_integers_are_seen(const Graph& graph, ValueId value) {
  for (const Use& use : graph.uses(value)) {
    if (!graph.node(use.node).op.is_on_stored_values()) return false;
  }
  return true;
}

// Whether the value is only the symmetric 16-bit second operand of MatMuls. The emitted ONNX has that as int16 again,
// so the change is not reported.
bool is_only_a_wide_second_operand(const Graph& graph, ValueId value) {
  const auto is_second = [&](Use use) { return use.slot == 1 && graph.node(use.node).op.is<ops::MatMul>(); };
  const Encoding& encoding = *graph.encoding(value);
  return encoding.bits == 16 && encoding.is_symmetric() && std::ranges::all_of(graph.uses(value), is_second);
}

// Bypasses a Convert that only makes an unsigned value signed, as the emitted ONNX has before a 16 x 16 product.
bool bypass_sign_change(Graph& graph, ValueId value, const Encoding& encoding) {
  const Node* convert = graph.producer_if<ops::Convert>(value);
  if (convert == nullptr || graph.encoding(convert->input()) != encoding || graph.is_output(value)) return false;
  const std::vector<Use> uses(graph.uses(value).begin(), graph.uses(value).end());
  const auto reads_integers = [&](Use use) { return graph.node(use.node).op.is_on_stored_values(); };
  if (std::any_of(uses.begin(), uses.end(), reads_integers)) return false;
  copy_origins(graph, value, convert->input());
  for (const Use use : uses) graph.set_input(use, convert->input());
  graph.remove_if_dead(value);
  return true;
}

}  // namespace

bool make_activations_unsigned(Graph& graph, Report& report) {
  Sources sources;
  bool changed = false;
  const size_t count = graph.value_count();
  for (size_t index = 0; index < count; ++index) {
    const auto value = static_cast<ValueId>(index);
    const std::optional<Encoding> encoding = unsigned_form(graph.encoding(value));
    if (!encoding) continue;
    const Node* producer = graph.producer(value);
    if (bypass_sign_change(graph, value, *encoding)) {
      changed = true;
    } else if (producer == nullptr || producer->op.is_on_stored_values()) {
      changed = convert_for_readers(graph, value, *encoding) || changed;
    } else if (!producer->op.is<ops::Convert>() || !only_bare_integers_are_seen(graph, value)) {
      change_in_place(graph, value, *producer, *encoding);
      if (!producer->sources.empty() && !is_only_a_wide_second_operand(graph, value))
        sources.push_back(producer->sources[0]);
      changed = true;
    }
  }
  if (!sources.empty()) {
    report.push_back(
        {Remark::Kind::kRepair, "unsigned-activations", sources,
         fmt::format("{} became unsigned, which is exact", count_of(std::ssize(sources), "signed activation"))});
  }
  return changed;
}

}  // namespace npuc::quant
