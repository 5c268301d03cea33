#include "validate/remedies.h"

#include "core/support/half.h"

namespace npuc::validation {
namespace {

constexpr int kFirstArchWith16BitWeights = 73;

Widening to_half(const Case& given) {
  if (!given.request.target.has_fp16 || given.figures.sums.float_values.extent().magnitude() > kLargestHalf) {
    return {"", "change the model there, since the target has nothing wider for it"};
  }
  return {"fp16", "keep it in fp16"};
}

int activation_bits(const Case& given) {
  return given.figures.storage.encoding ? given.figures.storage.encoding->bits : 16;
}

Sources readers_of(const Graph& graph, ValueId input) {
  Sources sources;
  for (std::vector<ValueId> pending = {input}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const Use use : graph.uses(value)) {
      const Node& reader = graph.node(use.node);
      sources.insert(sources.end(), reader.sources.begin(), reader.sources.end());
      if (is_view(reader)) pending.push_back(reader.output());
    }
  }
  return sources;
}

}  // namespace

Widening wider_activations(const Case& given, ValueId value) {
  if (given.models.replay.storage(value).encoding->bits >= 16) return to_half(given);
  return {"16a8w", "give it 16 bits"};
}

Widening wider_weights(const Case& given, int bits) {
  if (bits < 8) return {activation_bits(given) > 8 ? "16a8w" : "8a8w", "give them 8 bits"};
  if (bits < 16 && given.request.target.arch >= kFirstArchWith16BitWeights) return {"16a16w", "give them 16 bits"};
  return to_half(given);
}

std::vector<Remedy> remedies_for(const Case& given, const std::string& scheme) {
  if (scheme.empty()) return {};
  const Sources& own = given.layer.sources;
  std::vector<Remedy> remedies;
  for (const std::string& source :
       own.empty() ? readers_of(given.models.reference.graph(), given.layer.match.tensor->value()) : own) {
    remedies.push_back({glob_for(source), scheme});
  }
  return remedies;
}

std::string glob_for(const std::string& name) {
  std::string glob;
  for (const char c : name) {
    if (c == '\0') return glob + "*";  // A command line cannot hold a NUL.
    const bool is_special = std::string_view("*?[\\").find(c) != std::string_view::npos;
    if (is_special || (c == '-' && glob.empty())) glob += '\\';  // A dash would make it an option.
    glob += c;
  }
  return glob;
}

}  // namespace npuc::validation
