#include "frontend/cut.h"

#include <algorithm>

#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::frontend {
namespace {

bool reads_only_shape(const OnnxNode& node) {
  return node.domain.empty() && (node.op_type == "Shape" || node.op_type == "Size");
}

// Ops that only pick, test or requantize values, and cost next to nothing on the far side of a cut.
bool is_trivial(const OnnxNode& node) {
  static const NameSet kTrivial = {
      "Cast",     "Equal",   "Flatten",     "Gather",    "Greater",        "GreaterOrEqual",
      "Identity", "Less",    "LessOrEqual", "Not",       "Reshape",        "Slice",
      "Split",    "Squeeze", "Transpose",   "Unsqueeze", "QuantizeLinear", "DequantizeLinear"};
  return kTrivial.contains(node.op_type);
}

// The tensors along a cut, in the order in which they were found.
class Frontier {
 public:
  Frontier(Translator& translator, const std::vector<const OnnxNode*>& nodes) : translator_(translator) {
    for (const OnnxNode* node : nodes) {
      const Names read = activations_read_by(*node);
      for (const std::string& output : node->outputs) {
        if (is_trivial(*node) && read.size() == 1) parents_[output] = read[0];
        produced_.insert(output);
        if (node->op_type == "QuantizeLinear") quantized_.insert(output);
      }
    }
  }

  Names activations_read_by(const OnnxNode& node) {
    Names names;
    for_each_read(node, [&](const std::string& name) {
      if (is_activation(name)) names.push_back(name);
    });
    return names;
  }

  bool is_activation(const std::string& name) {
    try {
      const Binding* binding = translator_.find(name);
      return binding != nullptr && (binding->sequence || !translator_.builder().is_static(binding->value));
    } catch (const Error&) {
      return false;  // A node beyond the cut may read what cannot be imported.
    }
  }

  // Replaces tensors that are trivially made from one tensor, such as a column for each class, by that tensor.
  Names merged(const Names& names) {
    std::unordered_map<std::string, size_t> descendants;
    for (const std::string& name : names) {
      for (const std::string& ancestor : lineage(name)) ++descendants[ancestor];
    }
    Names result;
    UniqueNames seen;
    for (const std::string& name : names) {
      std::string best = name;
      for (const std::string& ancestor : lineage(name)) {
        if (descendants[ancestor] > descendants[best] && !quantized_.contains(ancestor)) best = ancestor;
      }
      if (produced_.contains(best) && seen.reserve(best)) result.push_back(best);
    }
    return result;
  }

 private:
  Names lineage(const std::string& name) const {
    constexpr size_t kLongest = 32;
    Names chain = {name};
    while (chain.size() < kLongest && parents_.contains(chain.back())) chain.push_back(parents_.at(chain.back()));
    return chain;
  }

  Translator& translator_;
  std::unordered_map<std::string, std::string> parents_;
  NameSet produced_;
  NameSet quantized_;
};

const ValueInfo* find_info(const std::vector<ValueInfo>& infos, const std::string& name) {
  const auto found = std::find_if(infos.begin(), infos.end(), [&](const ValueInfo& info) { return info.name == name; });
  return found != infos.end() ? &*found : nullptr;
}

// The results of ops that read only a tensor's shape. They become initializers of the rest of the model, which cannot
// see the selected part's tensors.
std::vector<StoredTensor> known_shapes(const OnnxGraph& graph, const ImportOptions& options, Translator& surveyed) {
  std::vector<StoredTensor> shapes;
  for (const OnnxNode& node : graph.nodes) {
    if (!reads_only_shape(node) || node.outputs.size() != 1 || options.to.empty()) continue;
    const Binding* binding = surveyed.find(node.outputs[0]);
    if (binding != nullptr)
      shapes.push_back(encode(node.outputs[0], *surveyed.builder().graph().constant(binding->value)));
  }
  return shapes;
}

}  // namespace

void check_cut(const OnnxGraph& graph, const ImportOptions& options) {
  if (options.from.empty() && options.to.empty()) return;
  Names tensors = names_of(real_inputs(graph));
  for (const OnnxNode& node : graph.nodes) tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  std::erase(tensors, "");
  const NameSet known(tensors.begin(), tensors.end());
  for (const auto& [keyword, names] : {std::pair("cut_from", &options.from), std::pair("cut_to", &options.to)}) {
    const std::string option = spelled::option(keyword);
    for (const std::string& name : *names) {
      if (known.contains(name)) continue;
      const auto node = std::find_if(graph.nodes.begin(), graph.nodes.end(),
                                     [&](const OnnxNode& candidate) { return candidate.name == name; });
      if (node != graph.nodes.end()) {
        fail("{} takes a tensor, and {} is a node, which reads {} and writes {}", option, quote(name),
             quote_list(node->inputs), quote_list(node->outputs));
      }
      fail("{} names {}, and the model computes no such tensor{}", option, quote(name), did_you_mean(name, tensors));
    }
  }
}

Names outputs_of_cut(const OnnxGraph& graph, const ImportOptions& options) {
  Names outputs = options.to.empty() ? names_of(graph.outputs) : options.to;
  UniqueNames seen;
  std::erase_if(outputs, [&](const std::string& name) { return !seen.reserve(name); });
  return outputs;
}

void survey(Translator& translator, const OnnxGraph& graph, const InputShapes& shapes, const Names& wanted) {
  const Names names = names_of(real_inputs(graph));
  const NameSet is_real(names.begin(), names.end());
  for (const ValueInfo& input : graph.inputs) {
    if (!is_real.contains(input.name)) continue;
    const std::optional<Shape> shape = shapes.shape_of(input);
    const std::optional<DataType> dtype = find_dtype(input.type);
    if (const std::optional<Tensor> value = shapes.value_of(input)) {
      translator.bind(input.name, translator.builder().constant(*value));
    } else if (shape && dtype) {
      translator.bind(input.name, translator.builder().graph().add_input(input.name, {*dtype, *shape}));
    } else {
      translator.leave_unknown(input.name);
    }
  }
  translator.run(schedule(graph, wanted));
}

ValueInfo declare_tensor(const std::string& name, const OnnxGraph& graph, Translator& surveyed) {
  if (const Binding* binding = surveyed.find(name); binding != nullptr && !binding->sequence) {
    return ValueInfo::of(name, binding->type, surveyed.builder().shape(binding->value));
  }
  for (const std::vector<ValueInfo>* infos : {&graph.inputs, &graph.value_infos, &graph.outputs}) {
    if (const ValueInfo* info = find_info(*infos, name)) return *info;
  }
  return {name};
}

Names suggest_cut(Translator& translator, const std::vector<const OnnxNode*>& nodes, const Names& outputs) {
  Frontier frontier(translator, nodes);
  Names crossing;
  UniqueNames seen;
  for (const OnnxNode* node : nodes) {
    const auto is_blocked = [&](const std::string& name) { return !name.empty() && translator.find(name) == nullptr; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_blocked)) continue;
    for (const std::string& name : frontier.activations_read_by(*node)) {
      if (seen.reserve(name)) crossing.push_back(name);
    }
  }
  Names cut = frontier.merged(crossing);
  std::erase_if(cut, [&](const std::string& name) { return translator.find(name)->sequence.has_value(); });
  for (const std::string& name : outputs) {
    if (frontier.is_activation(name) && std::find(cut.begin(), cut.end(), name) == cut.end()) cut.push_back(name);
  }
  return cut;
}

Model rest_of(const Model& model, const ImportOptions& options) {
  const OnnxGraph& graph = model.graph;
  check_cut(graph, options);
  const InputShapes shapes(graph, options);
  Names everything;
  for (const OnnxNode& node : graph.nodes)
    everything.insert(everything.end(), node.outputs.begin(), node.outputs.end());
  Translator surveyed(model);
  survey(surveyed, graph, shapes, everything);

  // The rest computes what the selected part starts from, and the model's outputs that it does not give.
  const Names delivered = outputs_of_cut(graph, options);
  NameSet given(delivered.begin(), delivered.end());
  Model rest{
      std::max<int64_t>(model.ir_version, 4), model.opsets, {.name = graph.name}, model.functions, {}, model.metadata};
  UniqueNames listed;
  for (const std::string& name : options.from) {
    if (find_info(graph.inputs, name) != nullptr || !listed.reserve(name)) continue;
    ValueInfo info = declare_tensor(name, graph, surveyed);
    if (info.type == ElementType::kUndefined) info.type = ElementType::kFloat32;
    if (const std::optional<Shape> shape = shapes.shape_of(info); shape && !info.shape) {
      info.shape.emplace(shape->size());
    }
    rest.graph.outputs.push_back(std::move(info));
  }
  for (const ValueInfo& output : graph.outputs) {
    if (!given.contains(output.name) && listed.reserve(output.name)) rest.graph.outputs.push_back(output);
  }
  require(!rest.graph.outputs.empty(), "there is no rest to write: {} and {} cut nothing off the model",
          spelled::option("cut_from"), spelled::option("cut_to"));

  const std::vector<StoredTensor> fixed_shapes = known_shapes(graph, options, surveyed);
  for (const StoredTensor& shape : fixed_shapes) given.insert(shape.name);
  const Names wanted = names_of(rest.graph.outputs);
  NameSet read(wanted.begin(), wanted.end());
  UniqueNames spare_names;
  for (const std::string& name : everything) spare_names.reserve(name);
  for (const OnnxNode* node : schedule(graph, wanted, given)) {
    for_each_read(*node, [&](const std::string& name) { read.insert(name); });
    for (std::string& output : rest.graph.nodes.emplace_back(*node).outputs) {
      // This output is already an input of the rest, so the node's copy gets a spare name.
      if (given.contains(output)) output = spare_names.make(output);
    }
  }

  for (const ValueInfo& input : real_inputs(graph)) {
    if (!read.contains(input.name) || given.contains(input.name)) continue;
    if (const std::optional<Tensor> value = shapes.value_of(input)) {
      rest.graph.initializers.push_back(encode(input.name, *value));
    } else {
      rest.graph.inputs.push_back(input);
    }
  }
  for (const std::string& name : delivered) {
    if (read.erase(name) > 0) rest.graph.inputs.push_back(declare_tensor(name, graph, surveyed));
  }
  for (const std::vector<StoredTensor>* tensors : {&graph.initializers, &fixed_shapes}) {
    std::copy_if(tensors->begin(), tensors->end(), std::back_inserter(rest.graph.initializers),
                 [&](const StoredTensor& tensor) { return read.contains(tensor.name); });
  }
  return rest;
}

}  // namespace npuc::frontend
