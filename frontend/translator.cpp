#include "frontend/translator.h"

#include <algorithm>

#include "core/support/text.h"
#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

constexpr int kMaxNesting = 64;
constexpr int64_t kMaxSteps = 2'000'000;

// An error that ends the whole import. Any other only blocks what depends on its node.
class LimitPassed : public Error {
 public:
  using Error::Error;
};

void check_steps(int64_t steps) {
  if (steps > kMaxSteps)
    throw LimitPassed(fmt::format("the model has more than {} nodes, which is the limit", kMaxSteps));
}

// The node with the attributes that it takes from its function's caller.
OnnxNode with_arguments(OnnxNode node, const std::vector<OnnxAttribute>& arguments) {
  std::vector<OnnxAttribute> attributes;
  for (OnnxAttribute& attribute : node.attributes) {
    const auto argument = std::find_if(arguments.begin(), arguments.end(),
                                       [&](const OnnxAttribute& given) { return given.name == attribute.reference; });
    if (attribute.reference.empty()) {
      attributes.push_back(std::move(attribute));
    } else if (argument != arguments.end()) {
      attributes.push_back({attribute.name, argument->value});
    }
  }
  node.attributes = std::move(attributes);
  return node;
}

// A result's ONNX type: that of the first operand which is computed in `dtype`. So float16 stays float16, and int4
// stays int4.
ElementType inherited_type(DataType dtype, const std::vector<Binding*>& inputs) {
  for (const Binding* input : inputs) {
    if (input != nullptr && input->type != ElementType::kUndefined && computed_as(input->type) == dtype) {
      return input->type;
    }
  }
  return element_type_of(dtype);
}

bool is(const OnnxNode& node, std::string_view op_type) { return node.domain.empty() && node.op_type == op_type; }

}  // namespace

Translator::Translator(const Model& model) : main_(model.graph, model.opsets) {
  for (const OnnxFunction& function : model.functions) {
    functions_[{function.domain, function.body.name, function.overload}] = &function;
  }
}

const OnnxFunction* Translator::find_function(const OnnxNode& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found != functions_.end() ? found->second : nullptr;
}

// Counts a function's nodes after inlining, without inlining it. A few functions that each call the next twice would
// otherwise take long to reach the limit.
int64_t Translator::inlined_size(const OnnxFunction& function, int depth) {
  if (depth > kMaxNesting) return 0;
  if (const auto [known, is_new] = inlined_sizes_.emplace(&function, 0); !is_new) return known->second;
  int64_t size = 0;
  for (const OnnxNode& node : function.body.nodes) {
    const OnnxFunction* called = find_function(node);
    size += 1 + (called != nullptr ? inlined_size(*called, depth + 1) : 0);
    check_steps(size);
  }
  return inlined_sizes_[&function] = size;
}

bool Translator::is_known(const OnnxNode& node) const {
  return find_importer(node) != nullptr || is(node, "If") || is(node, "Loop") || is(node, "Scan") ||
         find_function(node) != nullptr;
}

void Translator::count_steps(int64_t steps) { check_steps(steps_ += steps); }

void Translator::bind(const std::string& name, ValueId value) {
  bind(name, {value, element_type_of(builder_.dtype(value))}, main_);
}

Binding* Translator::bind(const std::string& name, Binding binding, Scope& scope) {
  // A cut may already have made one of a node's outputs an input.
  const auto [entry, is_new] = scope.bindings.emplace(name, std::move(binding));
  Binding& bound = entry->second;
  if (!is_new || bound.sequence) return &bound;
  Graph& graph = builder_.graph();
  bound.value = builder_.encoded_behind(bound.value).value_or(bound.value);
  const std::string full_name = scope.prefix + name;
  if (graph.value_name(bound.value).empty()) graph.set_value_name(bound.value, full_name);
  graph.add_origin(bound.value, {full_name, graph.shape(bound.value), {}});
  return &bound;
}

Binding* Translator::find(const std::string& name, Scope& scope) {
  for (Scope* current = &scope; current != nullptr; current = current->outer) {
    if (const auto found = current->bindings.find(name); found != current->bindings.end()) return &found->second;
    if (current->unknown.contains(name) || current->left_out.contains(name)) return nullptr;
    const auto found = current->initializers.find(name);
    if (found == current->initializers.end()) continue;
    const StoredTensor& stored = *found->second;
    try {
      return bind(stored.name, {builder_.weight(decode(stored)), stored.type}, *current);
    } catch (const Error& error) {
      fail("the initializer {}: {}", quote(name), error.what());
    }
  }
  fail("nothing in the model defines the tensor {}", quote(name));
}

void Translator::run(const std::vector<const OnnxNode*>& nodes, Scope& scope) {
  for (const OnnxNode* node : nodes) {
    count_steps(1);
    const auto note = [&](Obstacle::Kind kind, std::string text) {
      obstacles_.push_back({kind, describe({scope.prefix + node->name, node->op_type}), std::move(text)});
    };
    try {
      if (is_known(*node)) {
        run(*node, scope);
      } else {
        note(Obstacle::Kind::kUnknownOp, printable(qualified_op_type(*node)));
      }
    } catch (const LimitPassed&) {
      throw;
    } catch (const DataDependent& error) {
      note(Obstacle::Kind::kDataDependent, error.what());
      obstacles_.back().needed = error.value;
    } catch (const Error& error) {
      note(Obstacle::Kind::kOther, error.what());
    }
    for (const std::string& output : node->outputs) {
      if (!output.empty() && !scope.bindings.contains(output)) scope.unknown.insert(output);
    }
  }
}

void Translator::run(const OnnxNode& node, Scope& scope) {
  const auto is_left_out = [&](const std::string& name) {
    for (const Scope* current = &scope; current != nullptr; current = current->outer) {
      if (current->left_out.contains(name)) return true;
    }
    return name.empty();
  };
  std::vector<Binding*> inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(is_left_out(name) ? nullptr : find(name, scope));
    if (inputs.back() == nullptr && !is_left_out(name)) return;
  }
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();

  builder_.set_source(scope.prefix + node.name);
  if (is(node, "If")) return run_if(node, inputs, scope);
  if (is(node, "Loop")) return run_loop(node, inputs, scope);
  if (is(node, "Scan")) return run_scan(node, inputs, scope);
  if (find_function(node) != nullptr) return run_function(node, inputs, scope);
  run_op(node, inputs, scope);
}

void Translator::run_op(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope) {
  const auto opset = scope.opsets->find(node.domain);
  const int64_t version = opset != scope.opsets->end() ? opset->second : 1;
  require(!node.domain.empty() || opset != scope.opsets->end() || scope.opsets->empty(),
          "the model does not say which opset of ONNX it uses");

  const OnnxNode resolved = scope.arguments != nullptr ? with_arguments(node, *scope.arguments) : OnnxNode{};
  NodeView view(scope.arguments != nullptr ? resolved : node, version, inputs, builder_);
  const Results results = (*find_importer(node))(view, builder_);
  view.refuse_unread();
  if (results.is_noise) {
    require(&scope == &main_, "it makes random numbers, which the NPU cannot");
    obstacles_.push_back({Obstacle::Kind::kNoise, describe(node), node.outputs[0]});
  }

  const size_t count = results.is_sequence ? 1 : results.values.size();
  for (size_t index = count; index < node.outputs.size(); ++index) {
    require(node.outputs[index].empty(), "its output {} is not supported", index);
  }
  for (size_t index = 0; index < count; ++index) {
    if (!view.has_output(index)) continue;
    Binding binding;
    if (results.is_sequence) binding.sequence = results.values;
    if (!results.values.empty()) {
      binding.value = results.values[index];
      binding.type =
          index < results.types.size() ? results.types[index] : inherited_type(builder_.dtype(binding.value), inputs);
    }
    bind(node.outputs[index], std::move(binding), scope);
  }
}

void Translator::run_if(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope) {
  NodeView view(node, 0, inputs, builder_);
  const bool condition = view.constant_int(0, "condition") != 0;
  const auto branch = view.get<std::shared_ptr<const OnnxGraph>>(condition ? "then_branch" : "else_branch");
  Scope inner(*branch, *scope.opsets);
  inner.outer = &scope;
  inner.arguments = scope.arguments;
  run_body(*branch, inner, node, scope);
}

void Translator::run_function(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope) {
  const OnnxFunction& function = *find_function(node);
  check_steps(steps_ + inlined_size(function, scope.depth));
  const std::vector<ValueInfo>& parameters = function.body.inputs;
  require(inputs.size() <= parameters.size(), "it has {} inputs, and its function takes {}", inputs.size(),
          parameters.size());
  std::vector<OnnxAttribute> arguments =
      scope.arguments != nullptr ? with_arguments(node, *scope.arguments).attributes : node.attributes;
  arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
  Opsets opsets = function.opsets;
  opsets.insert(scope.opsets->begin(), scope.opsets->end());

  Scope inner(function.body, opsets);
  inner.arguments = &arguments;
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (index < inputs.size() && inputs[index] != nullptr) {
      inner.bindings.emplace(parameters[index].name, *inputs[index]);
    } else {
      inner.left_out.insert(parameters[index].name);
    }
  }
  run_body(function.body, inner, node, scope);
}

void Translator::nest(Scope& inner, const OnnxNode& node, const Scope& scope) {
  inner.prefix = scope.prefix + node.name + "/";
  inner.depth = scope.depth + 1;
  if (inner.depth > kMaxNesting) {
    throw LimitPassed(fmt::format("{}: functions and branches nest more than {} deep, which is the limit",
                                  describe(node), kMaxNesting));
  }
}

void Translator::run_body(const OnnxGraph& body, Scope& inner, const OnnxNode& node, Scope& scope) {
  nest(inner, node, scope);
  require(node.outputs.size() <= body.outputs.size(), "it has {} outputs, and its body gives {}", node.outputs.size(),
          body.outputs.size());
  Names wanted;
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (!node.outputs[index].empty()) wanted.push_back(body.outputs[index].name);
  }
  const size_t first_new_value = builder_.graph().value_count();
  run(schedule(body, wanted), inner);

  // Binds all outputs or none, so that a cut never runs through a node.
  for (const std::string& name : wanted) {
    if (find(name, inner) != nullptr) continue;
    require(!obstacles_.empty(), "its body gives back the input {}, which was left out", quote(name));
    return;
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index].empty()) continue;
    const Binding& result = *find(body.outputs[index].name, inner);
    // Clears the body's name for the value, so that it takes the outer name, which the user knows.
    if (!result.sequence && index_of(result.value) >= first_new_value)
      builder_.graph().set_value_name(result.value, "");
    bind(node.outputs[index], result, scope);
  }
}

}  // namespace npuc::frontend
