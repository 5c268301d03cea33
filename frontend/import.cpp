#include "frontend/import.h"

#include <algorithm>

#include "core/ir/footprint.h"
#include "core/support/mapped_file.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "frontend/cut.h"
#include "frontend/file/reader.h"
#include "frontend/file/writer.h"
#include "frontend/importers/importers.h"

namespace npuc {
namespace frontend {
namespace {

std::string list_unknown_ops(const std::vector<Obstacle>& obstacles) {
  std::map<std::string, std::vector<const Obstacle*>> by_op;
  for (const Obstacle& obstacle : obstacles) {
    if (obstacle.kind == Obstacle::Kind::kUnknownOp) by_op[obstacle.text].push_back(&obstacle);
  }
  Names lines;
  for (const auto& [op, nodes] : by_op) {
    const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    lines.push_back(fmt::format("\n  {}: {}{}", op, nodes[0]->node.substr(nodes[0]->node.find(" '") + 1), others));
  }
  return lines.empty() ? "" : fmt::format("the model has ops that npuc does not support:{}", join(lines, ""));
}

std::string explain_noise(const std::vector<Obstacle>& obstacles) {
  Names nodes;
  Names tensors;
  for (const Obstacle& obstacle : obstacles) {
    if (obstacle.kind != Obstacle::Kind::kNoise) continue;
    nodes.push_back(obstacle.node);
    tensors.push_back(obstacle.text);
  }
  if (nodes.empty()) return "";
  return fmt::format(
      "the NPU cannot make the random numbers of {}; {} keeps them on the CPU. To pass them in as inputs, add:\n  {}",
      join(nodes), spelled::command("delegate"), spelled::names("cut_from", tensors));
}

// The option that would make the value a constant, if it follows from inputs that are small enough to be settings.
std::string option_to_fix(const Graph& graph, ValueId value) {
  constexpr int64_t kLargestSetting = 8;
  std::vector<bool> is_read(graph.value_count());
  for (Values pending = {value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (is_read[index_of(next)]) continue;
    is_read[index_of(next)] = true;
    if (const Node* node = graph.producer(next))
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  spelled::Entries settings;
  for (const Port& input : graph.inputs()) {
    if (!is_read[index_of(input.value)]) continue;
    const int64_t elements = graph.type(input.value).elements();
    if (elements > kLargestSetting) return "";
    settings.emplace_back(input.name, join(Names(elements, "V"), ","));
  }
  return settings.empty() ? "" : spelled::numbers_by_name("input_values", settings);
}

// One import of the part of a model that the options select.
class Import {
 public:
  Import(const Model& model, const ImportOptions& options, Report& report)
      : model_(model), options_(options), shapes_(checked(model.graph, options), options), report_(report) {
    require(!outputs_.empty(), "the model has no outputs");
    nodes_ = schedule(model.graph, outputs_, NameSet(options.from.begin(), options.from.end()));
    refuse_compiled_parts();
    declare_inputs();
    if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second > kNewestOpset) {
      warn("opset", fmt::format("the model is of opset {}, and is read as opset {}, the newest that npuc knows",
                                opset->second, kNewestOpset));
    }
  }

  Graph run() {
    Graph graph = build({});
    compare_with_declared_shapes(graph);
    if (!is_cut()) return graph;
    // Drops inputs whose values nothing reads, such as one of which the selected part reads only the shape.
    NameSet unread;
    for (const ValueInfo& input : inputs_) {
      const auto port = std::find_if(graph.inputs().begin(), graph.inputs().end(),
                                     [&](const Port& candidate) { return candidate.name == input.name; });
      if (port == graph.inputs().end()) continue;  // An option made this input a constant.
      if (graph.uses(port->value).empty() && !graph.is_output(port->value)) unread.insert(input.name);
    }
    return unread.empty() ? graph : build(unread);
  }

 private:
  static const OnnxGraph& checked(const OnnxGraph& graph, const ImportOptions& options) {
    check_cut(graph, options);
    return graph;
  }

  bool is_cut() const { return !options_.from.empty() || !options_.to.empty(); }

  void warn(const char* topic, std::string message) {
    report_.push_back({Remark::Kind::kWarning, topic, {}, std::move(message)});
  }

  // Reports an output whose computed shape is not the declared one. ONNX's shape inference and an op's specification
  // can disagree, and a caller may size its buffers by the file.
  void compare_with_declared_shapes(const Graph& graph) {
    std::unordered_map<std::string_view, const ValueInfo*> declared;
    for (const ValueInfo& output : model_.graph.outputs) declared[output.name] = &output;
    for (const Port& port : graph.outputs()) {
      const auto found = declared.find(port.name);
      const std::optional<Shape> shape = found != declared.end() ? shapes_.shape_of(*found->second) : std::nullopt;
      const Shape& computed = graph.shape(port.value);
      if (!shape || shape->empty() || *shape == computed) continue;
      warn("declared-shape", fmt::format("the file declares the output {} as {}, and its ops give {}", quote(port.name),
                                         to_string(*shape), to_string(computed)));
    }
  }

  void refuse_compiled_parts() const {
    for (const OnnxNode* node : nodes_) {
      if (node->op_type != "EPContext" || node->domain != "com.microsoft") continue;
      fail("{} holds a device's context binary, whose format is closed; compile the ONNX model that it was made from",
           describe(*node));
    }
  }

  void declare_inputs() {
    NameSet read(outputs_.begin(), outputs_.end());
    for (const OnnxNode* node : nodes_) for_each_read(*node, [&](const std::string& name) { read.insert(name); });
    UniqueNames declared;
    for (const ValueInfo& input : real_inputs(model_.graph)) {
      if (!declared.reserve(input.name)) fail("two inputs are named {}", quote(input.name));
      if (!is_cut() || read.contains(input.name)) inputs_.push_back(input);
    }
    const Producers producers = producers_of(model_.graph);
    for (const std::string& name : names_of(model_.graph.inputs)) {
      if (producers.contains(name)) fail("{} writes the input {}", describe(*producers.at(name)), quote(name));
    }
    for (const StoredTensor& tensor : model_.graph.initializers) {
      if (!producers.contains(tensor.name)) continue;
      fail("{} writes the initializer {}", describe(*producers.at(tensor.name)), quote(tensor.name));
    }

    Translator surveyed(model_);
    if (!options_.from.empty()) survey(surveyed, model_.graph, shapes_, options_.from);
    for (const std::string& name : options_.from) {
      if (!read.contains(name))
        fail("{} names {}, and no output depends on it", spelled::option("cut_from"), quote(name));
      if (!declared.reserve(name)) continue;
      ValueInfo& input = inputs_.emplace_back(declare_tensor(name, model_.graph, surveyed));
      if (input.type != ElementType::kUndefined || !input.other_type.empty()) continue;
      input.type = ElementType::kFloat32;
      warn("cut", fmt::format("the model does not give the type of {}, so it is taken as float32", quote(name)));
    }
  }

  void add_inputs(Translator& translator, const NameSet& unread) const {
    Builder& builder = translator.builder();
    std::vector<ValueInfo> open;
    for (const ValueInfo& input : inputs_) {
      try {
        require(input.other_type.empty(), "it is a sequence, a map or an optional; only tensors are supported");
        const DataType dtype = to_edge_dtype(input.type);
        const std::optional<Shape> shape = shapes_.shape_of(input);
        if (!shape) {
          open.push_back(input);
          translator.leave_unknown(input.name);
        } else if (const std::optional<Tensor> value = shapes_.value_of(input)) {
          translator.bind(input.name, builder.constant(*value));
        } else if (unread.contains(input.name)) {
          translator.bind(input.name, builder.filled(*shape, 0, dtype));
        } else {
          translator.bind(input.name, builder.graph().add_input(input.name, {dtype, *shape}));
        }
      } catch (const Error& error) {
        fail("the input {}: {}", quote(input.name), error.what());
      }
    }
    if (open.empty()) return;
    // Lists unknown ops too, so that the user does not pin sizes only to learn that an op is missing.
    translator.run(nodes_);
    const std::string unknown = list_unknown_ops(translator.obstacles());
    fail("{}{}{}", unknown, unknown.empty() ? "" : "\nAlso, ", shapes_.explain_open(open));
  }

  void add_output(Translator& translator, const std::string& name) const {
    try {
      const Binding& binding = *translator.find(name);
      require(!binding.sequence, "it is a sequence; only tensors are supported");
      Builder& builder = translator.builder();
      Graph& graph = builder.graph();
      const Node* producer = graph.producer(binding.value);
      builder.set_source(producer != nullptr ? producer->sources[0] : name);
      const ValueId value = builder.cast(builder.as_integers(binding.value), to_edge_dtype(binding.type));
      if (value != binding.value) graph.add_origin(value, {name, graph.shape(value), {}});
      graph.add_output(name, value);
    } catch (const Error& error) {
      fail("the output {}: {}", quote(name), error.what());
    }
  }

  [[noreturn]] void refuse(Translator& translator) const {
    const std::vector<Obstacle>& obstacles = translator.obstacles();
    const auto first = [&](Obstacle::Kind kind) {
      return std::find_if(obstacles.begin(), obstacles.end(),
                          [&](const Obstacle& found) { return found.kind == kind; });
    };
    Names lines;
    if (const auto other = first(Obstacle::Kind::kOther); other != obstacles.end()) {
      lines.push_back(fmt::format("{}: {}", other->node, other->text));
    }
    const bool is_malformed = !lines.empty();
    if (const auto dynamic = first(Obstacle::Kind::kDataDependent); dynamic != obstacles.end()) {
      lines.push_back(fmt::format("{} {}, and the NPU needs fixed shapes", dynamic->node, dynamic->text));
      const std::string option = dynamic->needed ? option_to_fix(translator.builder().graph(), *dynamic->needed) : "";
      if (!option.empty()) {
        lines.push_back(fmt::format("If that never changes in use, fix it, with a number for each V:\n  {}", option));
      }
    }
    if (std::string unknown = list_unknown_ops(obstacles); !unknown.empty()) lines.push_back(std::move(unknown));
    const bool is_worth_a_cut = !is_malformed && !lines.empty();
    if (std::string noise = explain_noise(obstacles); !noise.empty()) lines.push_back(std::move(noise));
    if (is_worth_a_cut) {
      lines.insert(lines.begin() + 1,
                   fmt::format("{} takes the whole model, and keeps such parts on the CPU beside the NPU's.",
                               spelled::command("delegate")));
    }

    if (const Names cut = is_worth_a_cut ? suggest_cut(translator, nodes_, outputs_) : Names{}; !cut.empty()) {
      lines.push_back(fmt::format("To compile the part before that, {} ({} writes the remainder as ONNX):\n  {}",
                                  options_.to.empty() ? "add this" : "cut here instead", spelled::option("rest"),
                                  spelled::names("cut_to", cut)));
    }
    fail("{}", join(lines, "\n"));
  }

  Graph build(const NameSet& unread) const {
    const MemoryLimit limit(options_.max_memory);
    Translator translator(model_);
    translator.builder().limit_room(limit.bytes());
    add_inputs(translator, unread);
    translator.run(nodes_);
    if (!translator.obstacles().empty()) refuse(translator);
    for (const std::string& name : outputs_) add_output(translator, name);
    Graph graph = std::move(translator.builder().graph());
    graph.name = model_.graph.name;
    graph.metadata = model_.metadata;
    graph.compact();
    refuse_huge_tensors(graph, limit);
    return graph;
  }

  const Model& model_;
  const ImportOptions& options_;
  InputShapes shapes_;
  Report& report_;
  Names outputs_ = outputs_of_cut(model_.graph, options_);
  std::vector<const OnnxNode*> nodes_;
  std::vector<ValueInfo> inputs_;
};

}  // namespace
}  // namespace frontend

OnnxModel OnnxModel::load(const std::string& path) {
  return OnnxModel(std::make_shared<const frontend::Model>(frontend::read_model(map_file(path), path)));
}

OnnxModel OnnxModel::parse(Buffer bytes) {
  return OnnxModel(std::make_shared<const frontend::Model>(frontend::read_model(std::move(bytes), "")));
}

Graph OnnxModel::import(const ImportOptions& options, Report& report) const {
  return frontend::Import(*model_, options, report).run();
}

ImportOptions OnnxModel::without_spent_values(ImportOptions options) const {
  const frontend::Names inputs = frontend::names_of(frontend::real_inputs(model_->graph));
  std::erase_if(options.input_values, [&](const auto& given) { return std::ranges::count(inputs, given.first) == 0; });
  return options;
}

std::vector<std::string> OnnxModel::tensor_names() const {
  std::vector<std::string> names = frontend::names_of(model_->graph.inputs);
  for (const frontend::StoredTensor& tensor : model_->graph.initializers) names.push_back(tensor.name);
  for (const frontend::OnnxNode& node : model_->graph.nodes)
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  return names;
}

std::vector<frontend::ValueInfo> OnnxModel::inputs() const { return frontend::real_inputs(model_->graph); }

std::vector<std::string> OnnxModel::files() const { return model_->files; }

void OnnxModel::write(OutputFiles& files, const std::string& path) const {
  frontend::write_model(*model_, files, path);
}

void OnnxModel::write_rest(const ImportOptions& options, OutputFiles& files, const std::string& path) const {
  frontend::write_model(frontend::rest_of(*model_, options), files, path);
}

}  // namespace npuc
