#pragma once

#include <unordered_set>
#include <vector>

#include "core/ir/program.h"
#include "npuc/session_options.h"
#include "runtime/interpreter/memory_plan.h"
#include "runtime/kernels/tuned/choose.h"

// What runs in which order, and where each tensor lives. It does not depend on the CPU.
namespace npuc::interpreter {

// A tensor's bytes. Tensors that differ only in shape share one.
struct Storage {
  enum class Home : uint8_t { kArena, kConstant, kInput, kOutput };

  Home home = Home::kArena;
  int64_t bytes = 0;
  int64_t position = 0;  // The offset in the arena, or the index of the port.
  Tensor constant;
};

struct Step {
  enum class Kind : uint8_t {
    kNode,
    kAlias,     // A node whose output is its input's bytes. Nothing runs.
    kTable,     // Elementwise nodes that all follow from one quantized tensor. Only the last one's output is written.
    kFollowed,  // A product, with the elementwise nodes that its kernel takes into its last step.
    kBanded,    // Steps that work row by row, run on a band of rows at a time. Only the last one's output is written.
    kChained,   // Convolutions that follow each other down an image, a few lines at a time. Likewise.
    kHalving,   // Copies an input of the node, or rounds its output in place, to half precision.
  };

  Kind kind = Kind::kNode;
  std::vector<NodeId> nodes;
  std::vector<size_t> inputs;  // Indices of storages.
  std::vector<size_t> outputs;
  std::vector<std::pair<ValueId, size_t>> finished;  // The values that are final once it has run, and where they are.
  ValueId halved{};                                  // Of kHalving.
  kernels::Followers followers;                      // Of kFollowed.
  std::vector<Step> members;                         // Of kBanded and kChained.
};

struct Schedule {
  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::vector<size_t> outputs;  // The storage of each output port.
  int64_t arena_bytes = 0;
};

// Which nodes may share a step. No fusion changes a result's bits.
struct Fusions {
  bool tables = false;
  bool joint_steps = false;            // kFollowed, kBanded and kChained.
  std::unordered_set<NodeId> refused;  // The nodes of such steps for which there was no kernel.
};

Schedule make_schedule(const LoweredGraph& lowered, Precision precision, const Fusions& fusions);

// For the step's first node.
kernels::Request request_for(const Graph& graph, const Schedule& schedule, const Step& step);

// For each storage, the steps that read it, once for each time that they do.
std::vector<std::vector<size_t>> readers_of(const Schedule& schedule);

// Whether HTP has this operand or result of the op in fp16. It has no integer kernel for a few quantized ops.
bool is_held_in_half(const Op& op, const TensorType& type);

// With each element rounded to half, if it is float32 or quantized. The type stays.
Tensor halved(const Tensor& tensor);

}  // namespace npuc::interpreter
