// Each node writes at its own width. A reader that runs at another, or in float, gets a Convert, which others share.

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/rewrite/provenance.h"
#include "quant/calibrate/encode.h"

namespace npuc::calibrate {
namespace {

class ActivationEncoder {
 public:
  ActivationEncoder(Graph& graph, Calibration& calibration, const Widths& widths)
      : graph_(graph), calibration_(calibration), groups_(calibration.groups()), widths_(widths) {}

  void encode_node(const Node& node) {
    const int bits = bits_of(node);
    for (uint32_t slot = 0; slot < node.inputs.size(); ++slot) {
      const bool is_weight = slot == 1 && ops::is_weighted(node.op);
      const int wanted = is_weight && widths_.nodes[index_of(node.id)].weight_bits < 16 ? std::min(bits, 8) : bits;
      if (groups_.index_for(node.input(slot)))
        graph_.set_input({node.id, slot}, at_width(node.input(slot), wanted, node.sources));
    }
    for (const ValueId output : node.outputs) {
      if (groups_.index_for(output)) graph_.set_encoding(output, encoding_of(output, bits));
    }
  }

  // Outputs stay float. State leaves at the width at which it comes in.
  void encode_output(size_t port) {
    ValueId value = graph_.outputs()[port].value;
    const std::optional<size_t> group = groups_.index_for(value);
    if (!group || !graph_.encoding(value)) return;
    const Sources sources = graph_.producer(value)->sources;
    if (groups_[*group].is_state && !widths_.meets_choice[*group])
      value = at_width(value, widths_.groups[*group], sources);
    graph_.set_output(port, converted(value, std::nullopt, sources));
  }

 private:
  // A node that only passes values on takes them as they come.
  int bits_of(const Node& node) const {
    const int planned = widths_.nodes[index_of(node.id)].activation_bits;
    if (widths_.is_chosen[index_of(node.id)] || !follows_its_input(groups_, node)) return planned;
    if (const std::optional<Encoding>& encoding = graph_.encoding(node.input())) return encoding->bits;
    const size_t group = *groups_.index_for(node.input());
    return widths_.meets_choice[group] ? kFloatBits : widths_.groups[group];
  }

  std::optional<Encoding> encoding_of(ValueId value, int bits) {
    if (bits == kFloatBits) return std::nullopt;
    return calibration_.encoding(*groups_.index_for(value), bits);
  }

  ValueId at_width(ValueId value, int bits, const Sources& reader) {
    std::optional<Encoding> encoding = encoding_of(value, bits);
    if (graph_.encoding(value) == encoding) return value;
    if (bits == 8 && graph_.encoding(value) && graph_.producer_if<ops::Softmax>(value) != nullptr)
      encoding = calibration_.calibrated_encoding(*groups_.index_for(value), bits);
    const auto [known, is_new] = copies_.try_emplace({value, bits});
    if (is_new) known->second = converted(value, encoding, reader);
    return known->second;
  }

  ValueId converted(ValueId value, const std::optional<Encoding>& encoding, const Sources& sources) {
    const ValueId result = graph_.add(ops::Convert{}, {value}, sources, encoding);
    if (!encoding) copy_origins(graph_, value, result);
    return result;
  }

  Graph& graph_;
  Calibration& calibration_;
  const Groups& groups_;
  const Widths& widths_;
  std::map<std::pair<ValueId, int>, ValueId> copies_;
};

}  // namespace

void encode_activations(Graph& graph, Calibration& calibration, const Widths& widths) {
  ActivationEncoder encoder(graph, calibration, widths);
  for (const NodeId id : calibration.graph().sorted_nodes()) {
    const Node& node = graph.node(id);
    if (node.op.is<ops::Convert>()) continue;  // It came with the user's encodings.
    try {
      encoder.encode_node(node);
    } catch (const Error& error) {
      fail("{}: {}", describe(node), error.what());
    }
  }
  for (size_t port = 0; port < graph.outputs().size(); ++port) encoder.encode_output(port);
}

}  // namespace npuc::calibrate
