#include "runtime/interpreter/schedule.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/movement.h"
#include "core/support/half.h"
#include "core/support/sharing.h"
#include "delegate/target/op_support.h"
#include "runtime/interpreter/bands.h"
#include "runtime/interpreter/conv_chains.h"
#include "runtime/interpreter/followers.h"
#include "runtime/interpreter/table_chains.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::interpreter {
namespace {

using Home = Storage::Home;

bool leaves_bytes_as_they_are(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Reinterpret>()) return true;
  const auto* transpose = node.op.get_if<ops::Transpose>();
  const bool in_order = transpose != nullptr ? keeps_memory_order(graph.shape(node.input()), transpose->permutation)
                                             : node.op.is<ops::Reshape>() || node.op.is<ops::Convert>();
  if (!in_order) return false;
  const std::optional<Encoding>& encoding = graph.encoding(node.input());
  return encoding == graph.encoding(node.output()) &&
         (!encoding || (encoding->is_per_tensor() && encoding->round_trips()));
}

class Scheduler {
 public:
  explicit Scheduler(const Graph& graph) : graph_(graph), storage_(graph.value_count()), halved_(graph.value_count()) {
    for (size_t port = 0; port < graph.inputs().size(); ++port) {
      const ValueId value = graph.inputs()[port].value;
      storage_[index_of(value)] = add({Home::kInput, graph.type(value).bytes(), static_cast<int64_t>(port)});
    }
  }

  void add_node(const Node& node, bool in_half) {
    const bool is_alias = leaves_bytes_as_they_are(graph_, node);
    Step step{is_alias ? Step::Kind::kAlias : Step::Kind::kNode, {node.id}};
    const auto is_halved = [&](ValueId value) { return in_half && is_held_in_half(node.op, graph_.type(value)); };
    for (const ValueId input : node.inputs)
      step.inputs.push_back(is_halved(input) ? halved_storage(input, node) : storage(input));
    for (const ValueId output : node.outputs) {
      step.outputs.push_back(is_alias ? storage_[index_of(output)].emplace(step.inputs[0]) : define(output));
    }
    schedule_.steps.push_back(std::move(step));
    for (const ValueId output : node.outputs) {
      const size_t written = storage(output);
      if (is_halved(output)) {
        halved_[index_of(output)] = written;
        if (!is_alias) schedule_.steps.push_back({Step::Kind::kHalving, {node.id}, {written}, {written}, {}, output});
      }
      schedule_.steps.back().finished.emplace_back(output, written);
    }
  }

  void add_chain(const TableChain& chain) {
    const ValueId result = graph_.node(chain.nodes.back()).output();
    schedule_.steps.push_back({Step::Kind::kTable, chain.nodes, {storage(chain.root)}, {define(result)}});
  }

  Schedule finish(const Fusions& fusions) && {
    for (const Port& port : graph_.outputs()) {
      const size_t index = storage(port.value);
      Storage& result = schedule_.storages[index];
      if (result.home == Home::kArena) result = {Home::kOutput, result.bytes, std::ssize(schedule_.outputs)};
      schedule_.outputs.push_back(index);
    }
    if (fusions.joint_steps) {
      std::erase_if(schedule_.steps, [](const Step& step) { return step.kind == Step::Kind::kAlias; });
      fuse_followers(graph_, fusions.refused, schedule_);
      fuse_conv_chains(graph_, fusions.refused, schedule_);
      fuse_bands(graph_, fusions.refused, schedule_);
    }
    lay_out_arena();
    return std::move(schedule_);
  }

 private:
  size_t add(Storage storage) {
    schedule_.storages.push_back(std::move(storage));
    return schedule_.storages.size() - 1;
  }

  size_t add_constant(Tensor tensor) { return add({Home::kConstant, tensor.type.bytes(), 0, std::move(tensor)}); }

  size_t define(ValueId value) {
    return storage_[index_of(value)].emplace(add({Home::kArena, graph_.type(value).bytes()}));
  }

  size_t storage(ValueId value) {
    std::optional<size_t>& known = storage_[index_of(value)];
    if (known) return *known;
    const Tensor* constant = graph_.constant(value);
    require(constant != nullptr, "internal error: the partitions are not in an order in which they can run");
    return known.emplace(add_constant(*constant));
  }

  // A copy, since a node on the CPU may read the value as it is.
  size_t halved_storage(ValueId value, const Node& reader) {
    std::optional<size_t>& known = halved_[index_of(value)];
    if (known) return *known;
    if (const Tensor* constant = graph_.constant(value)) {
      return known.emplace(add_constant({constant->type, deduplicated(halved(*constant).data)}));
    }
    const size_t copy = add({Home::kArena, graph_.type(value).bytes()});
    schedule_.steps.push_back({Step::Kind::kHalving, {reader.id}, {storage(value)}, {copy}, {}, value});
    return known.emplace(copy);
  }

  void lay_out_arena() {
    std::vector<Block> blocks(schedule_.storages.size());
    for (int64_t time = 0; time < std::ssize(schedule_.steps); ++time) {
      const Step& step = schedule_.steps[time];
      for (const size_t index : step.inputs) blocks[index].last = time;
      for (const size_t index : step.outputs) {
        const Storage& written = schedule_.storages[index];
        if (written.home == Home::kArena && blocks[index].bytes == 0) blocks[index] = {written.bytes, time, time};
      }
    }
    const MemoryPlan plan = plan_memory(blocks);
    check_plan(blocks, plan);
    for (size_t index = 0; index < blocks.size(); ++index) {
      if (schedule_.storages[index].home == Home::kArena) schedule_.storages[index].position = plan.offsets[index];
    }
    schedule_.arena_bytes = plan.bytes;
  }

  const Graph& graph_;
  std::vector<std::optional<size_t>> storage_;
  std::vector<std::optional<size_t>> halved_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const LoweredGraph& lowered, Precision precision, const Fusions& fusions) {
  const Graph& graph = lowered.graph;
  Scheduler scheduler(graph);
  for (const Partition& partition : lowered.partitions) {
    const bool in_half = precision == Precision::kFp16 && partition.device == Device::kNpu;
    const TableChains chains = fusions.tables ? find_table_chains(graph, partition, in_half) : TableChains{};
    for (const PlacedNode& placed : partition.nodes) {
      const auto chain = chains.by_last_node.find(placed.id);
      if (chain != chains.by_last_node.end()) {
        scheduler.add_chain(chain->second);
      } else if (!chains.hidden.contains(placed.id)) {
        scheduler.add_node(graph.node(placed.id), in_half);
      }
    }
  }
  return std::move(scheduler).finish(fusions);
}

kernels::Request request_for(const Graph& graph, const Schedule& schedule, const Step& step) {
  const Node& node = graph.node(step.nodes[0]);
  kernels::Request request{node.op, graph.signature(node)};
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    const Storage& storage = schedule.storages[step.inputs[slot]];
    std::optional<Tensor>& constant = request.constants.emplace_back();
    if (storage.home == Home::kConstant) constant = {request.signature.inputs[slot], storage.constant.data};
  }
  return request;
}

std::vector<std::vector<size_t>> readers_of(const Schedule& schedule) {
  std::vector<std::vector<size_t>> readers(schedule.storages.size());
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    for (const size_t input : schedule.steps[index].inputs) readers[input].push_back(index);
  }
  return readers;
}

bool is_held_in_half(const Op& op, const TensorType& type) {
  // A Quantize reads float32 as it is, and a Dequantize can write it. The float ops beside them do the rounding.
  if (!type.encoding) return type.dtype == DataType::kFloat32 && !op.is<ops::Convert>();
  const OpSupport* support = find_support(op.label());
  return support != nullptr && support->quantized_needs_fp16 && kernels::can_index_table(type);
}

Tensor halved(const Tensor& tensor) {
  if (tensor.type.encoding)
    return Tensor::from_floats(tensor.type, halved(Tensor::of(tensor.type.shape, tensor.to_floats())).to_floats());
  if (tensor.type.dtype != DataType::kFloat32) return tensor;
  MutableBuffer data(tensor.data.size());
  const std::span<const float> values = tensor.values<float>();
  std::transform(values.begin(), values.end(), data.as<float>().begin(), round_to_half);
  return {tensor.type, std::move(data).freeze()};
}

}  // namespace npuc::interpreter
