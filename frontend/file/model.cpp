#include "frontend/file/model.h"

#include <unordered_set>

#include "core/support/text.h"

namespace npuc::frontend {

ValueInfo ValueInfo::of(std::string name, ElementType type, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) dimensions.push_back({size});
  return {std::move(name), type, std::move(dimensions)};
}

std::string describe(const OnnxNode& node) { return fmt::format("{} {}", printable(node.op_type), quote(node.name)); }

void name_nodes(std::vector<OnnxNode>& nodes) {
  UniqueNames names;
  std::vector<size_t> unnamed;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (nodes[index].name.empty() || !names.reserve(nodes[index].name)) unnamed.push_back(index);
  }
  for (const size_t index : unnamed) {
    OnnxNode& node = nodes[index];
    node.name = names.make(node.name.empty() ? fmt::format("{}_{}", node.op_type, index) : node.name);
  }
}

Names free_names(const OnnxGraph& graph) {
  std::unordered_set<std::string_view> known;
  for (const ValueInfo& input : graph.inputs) known.insert(input.name);
  for (const StoredTensor& initializer : graph.initializers) known.insert(initializer.name);
  for (const OnnxNode& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  Names result;
  const auto read = [&](const std::string& name) {
    if (known.insert(name).second) result.push_back(name);
  };
  for (const OnnxNode& node : graph.nodes) for_each_read(node, read);
  for (const ValueInfo& output : graph.outputs) read(output.name);
  return result;
}

std::string UniqueNames::make(const std::string& wanted) {
  std::string name = wanted;
  while (!reserve(name)) name = fmt::format("{}_{}", wanted, next_suffix_[wanted]++);
  return name;
}

}  // namespace npuc::frontend
