#include "runtime/interpreter/followers.h"

#include <algorithm>

#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/weighted.h"

namespace npuc::interpreter {
namespace {

using Home = Storage::Home;

bool is_binary(const Node& node, ops::Binary::Kind kind) { return node.op == ops::Binary{kind}; }

class FollowerFinder {
 public:
  FollowerFinder(const Graph& graph, Schedule& schedule)
      : graph_(graph), schedule_(schedule), readers_(readers_of(schedule)) {}

  // A step that has been joined to a later one is left with no nodes.
  void join_followers_of(size_t head) {
    if (!is_product(schedule_.steps[head])) return;
    joint_ = schedule_.steps[head];
    taken_ = {head};
    const Node& node = graph_.node(joint_.nodes[0]);
    result_ = &graph_.type(node.output());
    const bool is_float = result_->dtype == DataType::kFloat32 && !graph_.encoding(node.input());
    if (is_float && (!ops::is_weighted(node.op) || ops::fused_clamp(node.op).is_unbounded())) take_activation();
    if (take_add() && is_float) take_clamp();
    if (taken_.size() == 1) return;
    joint_.kind = Step::Kind::kFollowed;
    for (const size_t index : taken_) schedule_.steps[index] = {};
    schedule_.steps[taken_.back()] = std::move(joint_);
  }

 private:
  bool is_product(const Step& step) const {
    if (step.kind != Step::Kind::kNode || step.nodes.empty()) return false;
    const Op& op = graph_.node(step.nodes[0]).op;
    return (ops::is_weighted(op) || op.is<ops::MatMul>()) &&
           std::all_of(step.inputs.begin() + 1, step.inputs.end(),
                       [&](size_t input) { return schedule_.storages[input].home == Home::kConstant; });
  }

  // The node of a storage's reader, if there are just `count` of those and this one can follow: it sees the storage
  // as it was written, and gives as many elements of the same size.
  const Node* follower(size_t storage, size_t count, size_t which) const {
    if (schedule_.storages[storage].home != Home::kArena || readers_[storage].size() != count) return nullptr;
    const Step& step = schedule_.steps[readers_[storage][which]];
    if (step.kind != Step::Kind::kNode || step.nodes.empty()) return nullptr;
    const Node& node = graph_.node(step.nodes[0]);
    const TensorType& read = graph_.type(node.input(std::ranges::find(step.inputs, storage) - step.inputs.begin()));
    const TensorType& written = graph_.type(node.output());
    const bool is_alike = read.dtype == result_->dtype && read.encoding == result_->encoding &&
                          written.elements() == result_->elements() && written.bytes() == result_->bytes();
    return is_alike && written.encoding.has_value() == read.encoding.has_value() ? &node : nullptr;
  }

  const Node* sole_follower() const { return follower(joint_.outputs[0], 1, 0); }

  void take(size_t index) {
    const Step& step = schedule_.steps[index];
    taken_.push_back(index);
    joint_.nodes.push_back(step.nodes[0]);
    joint_.outputs = step.outputs;
    result_ = &graph_.type(graph_.node(step.nodes[0]).output());
  }

  void take_activation() {
    const size_t product = joint_.outputs[0];
    if (const Node* node = sole_follower(); node != nullptr && kernels::is_activation(node->op)) {
      joint_.followers.activation = node->op;
      return take(readers_[product][0]);
    }
    const Node* gate = follower(product, 2, 0);
    const Node* times = follower(product, 2, 1);
    const auto* unary = gate != nullptr ? gate->op.get_if<ops::Unary>() : nullptr;
    if (unary == nullptr || unary->kind != ops::Unary::Kind::kSigmoid || times == nullptr ||
        !is_binary(*times, ops::Binary::Kind::kMul) ||
        follower(schedule_.steps[readers_[product][0]].outputs[0], 1, 0) != times) {
      return;
    }
    joint_.followers = {.activation = gate->op, .is_gate = true};
    for (const size_t index : readers_[product]) take(index);
  }

  bool take_add() {
    const Node* node = sole_follower();
    if (node == nullptr || !is_binary(*node, ops::Binary::Kind::kAdd)) return false;
    const size_t index = readers_[joint_.outputs[0]][0];
    const size_t slot = schedule_.steps[index].inputs[0] == joint_.outputs[0] ? 1 : 0;
    const TensorType& addend = graph_.type(node->input(slot));
    const int64_t columns = graph_.shape(graph_.node(joint_.nodes[0]).output()).back();
    const bool is_row = addend.elements() == columns && addend.rank() > 0 && addend.shape.back() == columns;
    if (size_of(addend.dtype) != size_of(result_->dtype) || (addend.elements() != result_->elements() && !is_row))
      return false;
    joint_.followers.addend = addend;
    joint_.followers.sum = graph_.type(node->output());
    joint_.inputs.push_back(schedule_.steps[index].inputs[slot]);
    take(index);
    return true;
  }

  void take_clamp() {
    const Node* node = sole_follower();
    if (node == nullptr || !node->op.is<ops::Clamp>()) return;
    joint_.followers.clamp = node->op.get<ops::Clamp>().bounds;
    take(readers_[joint_.outputs[0]][0]);
  }

  const Graph& graph_;
  Schedule& schedule_;
  std::vector<std::vector<size_t>> readers_;

  // Of the product at hand.
  Step joint_;
  std::vector<size_t> taken_;
  const TensorType* result_ = nullptr;
};

}  // namespace

void fuse_followers(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule) {
  FollowerFinder finder(graph, schedule);
  // Backwards, so that of two products that are added, the one that runs later takes the Add.
  for (size_t index = schedule.steps.size(); index-- > 0;) {
    const std::vector<NodeId>& nodes = schedule.steps[index].nodes;
    if (!nodes.empty() && !refused.contains(nodes[0])) finder.join_followers_of(index);
  }
  std::erase_if(schedule.steps, [](const Step& step) { return step.nodes.empty(); });
}

}  // namespace npuc::interpreter
