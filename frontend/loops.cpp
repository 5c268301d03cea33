// Loop and Scan, unrolled.

#include <algorithm>

#include "core/support/text.h"
#include "frontend/translator.h"

namespace npuc::frontend {
namespace {

constexpr int64_t kMostSteps = 1 << 16;

using Bindings = std::vector<Binding>;

// Reads a binding as an op would read its operand of that name.
template <class Read>
auto as_operand(Builder& b, const std::string& name, Binding& binding, Read read) {
  const OnnxNode reader{.inputs = {name}};
  NodeView view(reader, 0, {&binding}, b);
  return read(view);
}

bool is_true(Builder& b, const std::string& name, Binding& condition) {
  return as_operand(b, name, condition, [](NodeView& view) { return view.constant_int(0, "condition") != 0; });
}

// What the steps gave, along a new axis.
Binding stacked(Builder& b, Bindings& steps, int64_t axis) {
  require(!steps.empty(), "it runs no step, so the shape of what it collects is not known");
  Values parts;
  for (Binding& step : steps) {
    const ValueId part = as_operand(b, "", step, [](NodeView& view) { return view.input(); });
    Shape shape = b.shape(part);
    shape.insert(shape.begin() + normalized_axis(axis, b.rank(part) + 1), 1);
    parts.push_back(b.reshape(part, shape));
  }
  return {b.concat(parts, normalized_axis(axis, b.rank(parts[0]))), steps[0].type};
}

Bindings copies_of(std::span<Binding* const> inputs) {
  Bindings copies;
  for (const Binding* input : inputs) {
    require(input != nullptr, "one of the values that it carries is missing");
    copies.push_back(*input);
  }
  return copies;
}

Ints list_of(NodeView& node, std::string_view name, size_t length) {
  Ints list = node.ints(name, Ints(length, 0));
  require(list.size() == length, "its {} has {} entries and needs {}", name, list.size(), length);
  return list;
}

}  // namespace

// Unrolls the body of a Loop or a Scan. What does not depend on the step is imported once, so that all steps share
// their weights.
class Translator::LoopBody {
 public:
  // The body's first `carried` outputs go to the next step, and the others are collected.
  LoopBody(Translator& translator, const OnnxNode& node, const OnnxGraph& body, size_t carried, Scope& scope)
      : translator_(translator),
        node_(node),
        body_(body),
        carried_(carried),
        scope_(scope),
        shared_(body, *scope.opsets) {
    require(body.outputs.size() >= carried, "its body gives {} outputs and needs {}", body.outputs.size(), carried);
    collected_.resize(body.outputs.size() - carried);
    nest(shared_, node, scope);
    shared_.outer = &scope;
    shared_.arguments = scope.arguments;
    NameSet varying;
    for (const ValueInfo& input : body.inputs) varying.insert(input.name);
    std::vector<const OnnxNode*> invariant;
    for (const OnnxNode* inner : schedule(body, names_of(body.outputs))) {
      bool varies = false;
      for_each_read(*inner, [&](const std::string& name) { varies = varies || varying.contains(name); });
      (varies ? each_step_ : invariant).push_back(inner);
      if (varies) varying.insert(inner->outputs.begin(), inner->outputs.end());
    }
    translator.run(invariant, shared_);
  }

  // The values to carry on, or nothing if an obstacle hides an output.
  std::optional<Bindings> step(const Bindings& inputs) {
    require(inputs.size() == body_.inputs.size(), "its body takes {} inputs, not {}", body_.inputs.size(),
            inputs.size());
    require(steps_ < kMostSteps, "it has more than {} steps, which is the most that can be unrolled", kMostSteps);
    Scope inner({}, *shared_.opsets);
    inner.outer = &shared_;
    inner.arguments = shared_.arguments;
    inner.depth = shared_.depth;
    inner.prefix = fmt::format("{}{}/", shared_.prefix, steps_++);
    for (size_t i = 0; i < inputs.size(); ++i) inner.bindings.emplace(body_.inputs[i].name, inputs[i]);
    translator_.count_steps(std::ssize(body_.outputs));
    translator_.run(each_step_, inner);
    Bindings next;
    for (size_t i = 0; i < body_.outputs.size(); ++i) {
      const Binding* output = translator_.find(body_.outputs[i].name, inner);
      if (output == nullptr) {
        require(!translator_.obstacles_.empty(), "its body cannot give {}", quote(body_.outputs[i].name));
        return std::nullopt;
      }
      (i < carried_ ? next : collected_[i - carried_]).push_back(*output);
    }
    return next;
  }

  size_t collected_count() const { return collected_.size(); }

  // Binds the node's outputs: the last carried values, and then what was collected, backwards where `is_reversed`.
  void finish(Bindings results, const Ints& axes, const Ints& is_reversed) {
    Builder& b = translator_.builder_;
    b.set_source(scope_.prefix + node_.name);
    require(node_.outputs.size() <= results.size() + collected_.size(), "it has {} outputs, and its body gives {}",
            node_.outputs.size(), results.size() + collected_.size());
    for (size_t i = 0; results.size() < node_.outputs.size(); ++i) {
      if (is_reversed[i] != 0) std::ranges::reverse(collected_[i]);
      results.push_back(node_.outputs[results.size()].empty() ? Binding{} : stacked(b, collected_[i], axes[i]));
    }
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      if (node_.outputs[i].empty()) continue;
      // Clears the body's name for the value, so that it takes the outer name, which the user knows.
      if (!results[i].sequence && index_of(results[i].value) >= first_new_value_)
        b.graph().set_value_name(results[i].value, "");
      translator_.bind(node_.outputs[i], results[i], scope_);
    }
  }

 private:
  Translator& translator_;
  const OnnxNode& node_;
  const OnnxGraph& body_;
  size_t carried_;
  Scope& scope_;
  Scope shared_;
  size_t first_new_value_ = translator_.builder_.graph().value_count();
  std::vector<const OnnxNode*> each_step_;
  std::vector<Bindings> collected_;
  int64_t steps_ = 0;
};

void Translator::run_loop(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope) {
  NodeView view(node, 0, inputs, builder_);
  const int64_t count = view.has_input(0) ? view.constant_int(0, "trip count") : INT64_MAX;
  bool goes_on = !view.has_input(1) || view.constant_int(1, "condition") != 0;
  Bindings state = copies_of(std::span(inputs).subspan(std::min<size_t>(2, inputs.size())));
  const auto graph = view.get<std::shared_ptr<const OnnxGraph>>("body");
  LoopBody body(*this, node, *graph, 1 + state.size(), scope);
  const Binding yes{builder_.scalar(1, DataType::kBool), ElementType::kBool};
  for (int64_t step = 0; step < count && goes_on; ++step) {
    state.insert(state.begin(), {{builder_.integer(step), ElementType::kInt64}, yes});
    std::optional<Bindings> next = body.step(state);
    if (!next) return;
    goes_on = step + 1 < count && is_true(builder_, graph->outputs[0].name, next->front());
    state.assign(next->begin() + 1, next->end());
  }
  const Ints zeros(body.collected_count(), 0);
  body.finish(state, zeros, zeros);
}

void Translator::run_scan(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope) {
  const auto opset = scope.opsets->find("");
  require(opset == scope.opsets->end() || opset->second >= 9,
          "the Scan of opset 8 is not supported; convert the model to a later one");
  NodeView view(node, 0, inputs, builder_);
  const auto scanned = view.get<int64_t>("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(inputs), "it scans {} of {} inputs", scanned, inputs.size());
  const size_t carried = inputs.size() - scanned;
  Ints axes = list_of(view, "scan_input_axes", scanned);
  const Ints is_reversed = list_of(view, "scan_input_directions", scanned);
  for (int64_t i = 0; i < scanned; ++i) axes[i] = normalized_axis(axes[i], view.rank(carried + i));
  const int64_t count = view.shape(carried)[axes[0]];

  const auto graph = view.get<std::shared_ptr<const OnnxGraph>>("body");
  LoopBody body(*this, node, *graph, carried, scope);
  Bindings state = copies_of(std::span(inputs).first(carried));
  for (int64_t step = 0; step < count; ++step) {
    builder_.set_source(scope.prefix + node.name);
    for (int64_t i = 0; i < scanned; ++i) {
      Shape shape = view.shape(carried + i);
      require(shape[axes[i]] == count, "it scans inputs of lengths {} and {}", count, shape[axes[i]]);
      shape.erase(shape.begin() + axes[i]);
      const int64_t at = is_reversed[i] != 0 ? count - 1 - step : step;
      const ValueId part = builder_.slice(view.input(carried + i), axes[i], at, at + 1);
      state.push_back({builder_.reshape(part, shape), view.type(carried + i)});
    }
    std::optional<Bindings> next = body.step(state);
    if (!next) return;
    state = std::move(*next);
  }
  const Ints output_axes = list_of(view, "scan_output_axes", body.collected_count());
  body.finish(state, output_axes, list_of(view, "scan_output_directions", body.collected_count()));
}

}  // namespace npuc::frontend
