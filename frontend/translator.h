#pragma once

#include <map>
#include <tuple>

#include "frontend/node_view.h"
#include "frontend/schedule.h"

namespace npuc::frontend {

// Why a node could not be imported.
struct Obstacle {
  enum class Kind : uint8_t { kUnknownOp, kDataDependent, kNoise, kOther };

  Kind kind;
  std::string node;  // As describe() gives it.
  std::string text;  // The op's name if it is unknown, the tensor's if it is noise, and otherwise the cause.
  std::optional<ValueId> needed;  // A run-time value that would remove the obstacle if it were a constant.
};

// Turns a model's nodes into the IR's, inlining functions, the branch that an If takes and the steps of a Loop or a
// Scan. A node that cannot be imported is noted and skipped, with all that depends on it, so that one pass finds every
// obstacle and the part of the model that lies before them.
class Translator {
 public:
  explicit Translator(const Model& model);

  Builder& builder() { return builder_; }
  const std::vector<Obstacle>& obstacles() const { return obstacles_; }

  void bind(const std::string& name, ValueId value);
  void leave_unknown(const std::string& name) { main_.unknown.insert(name); }
  void run(const std::vector<const OnnxNode*>& nodes) { run(nodes, main_); }

  // A tensor of the main graph, or null if an obstacle hides it.
  Binding* find(const std::string& name) { return find(name, main_); }

 private:
  // The names of a graph, a branch or a function's body.
  struct Scope {
    Scope(const OnnxGraph& graph, const Opsets& used) : opsets(&used) {
      for (const StoredTensor& tensor : graph.initializers) initializers[tensor.name] = &tensor;
    }

    const Opsets* opsets;
    Scope* outer = nullptr;
    const std::vector<OnnxAttribute>* arguments = nullptr;
    std::string prefix;
    int depth = 0;
    std::unordered_map<std::string_view, const StoredTensor*> initializers;
    std::unordered_map<std::string_view, Binding> bindings;
    NameSet unknown;
    NameSet left_out;  // A function's inputs that the caller does not give.
  };

  class LoopBody;

  Binding* find(const std::string& name, Scope& scope);
  Binding* bind(const std::string& name, Binding binding, Scope& scope);
  void run(const std::vector<const OnnxNode*>& nodes, Scope& scope);
  void run(const OnnxNode& node, Scope& scope);
  void run_op(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope);
  void run_if(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope);
  void run_loop(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope);
  void run_scan(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope);
  static void nest(Scope& inner, const OnnxNode& node, const Scope& scope);
  void run_function(const OnnxNode& node, const std::vector<Binding*>& inputs, Scope& scope);
  void run_body(const OnnxGraph& body, Scope& inner, const OnnxNode& node, Scope& scope);
  const OnnxFunction* find_function(const OnnxNode& node) const;
  int64_t inlined_size(const OnnxFunction& function, int depth);
  bool is_known(const OnnxNode& node) const;
  void count_steps(int64_t steps);

  Builder builder_;
  Scope main_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const OnnxFunction*> functions_;
  std::unordered_map<const OnnxFunction*, int64_t> inlined_sizes_;
  std::vector<Obstacle> obstacles_;
  int64_t steps_ = 0;
};

}  // namespace npuc::frontend
