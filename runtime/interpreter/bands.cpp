#include "runtime/interpreter/bands.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "runtime/interpreter/table_chains.h"
#include "runtime/kernels/tuned/strided_loop.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::interpreter {
namespace {

// Smaller tensors stay in the second cache anyway.
constexpr int64_t kLeastHiddenBytes = 384 << 10;

// For a band's tensors. A MatMul packs its second operand again for each band, so it wants longer ones.
constexpr int64_t kBandBytes = 24 << 10;
constexpr int64_t kMatMulBandBytes = 400 << 10;
constexpr int64_t kLeastMatMulRows = 48;
constexpr int64_t kLeastMatrixBytes = 4 << 10;

constexpr size_t kMostMembers = 16;
constexpr size_t kMostOperands = 2;

const TensorType& result_of(const Graph& graph, const Step& step) {
  return graph.type(graph.node(step.nodes.back()).output());
}

// A table's operand has the shape of its result.
TensorType operand_of(const Graph& graph, const Step& step, size_t slot) {
  const Node& node = graph.node(step.nodes[0]);
  if (step.kind == Step::Kind::kNode) return graph.type(node.input(slot));
  return graph.type(
      *std::ranges::find_if(node.inputs, [&](ValueId input) { return graph.constant(input) == nullptr; }));
}

bool is_matmul(const Graph& graph, const Step& step) { return graph.node(step.nodes[0]).op.is<ops::MatMul>(); }

// A tensor as a list of matrices.
struct Matrices {
  int64_t count;
  int64_t rows;
  int64_t row_bytes;

  static Matrices of(const TensorType& type) {
    const Shape shape = padded_to_rank(type.shape, std::max<int64_t>(type.rank(), 2));
    return {element_count(std::span(shape).first(shape.size() - 2)), shape.end()[-2],
            shape.back() * size_of(type.dtype)};
  }

  bool lines_up_with(const Matrices& other) const { return count == other.count && rows == other.rows; }
};

bool is_read_by_rows(const Graph& graph, const Step& step, size_t slot) { return slot == 0 || !is_matmul(graph, step); }

bool works_by_rows(const Graph& graph, const Schedule& schedule, const Step& step) {
  if (step.nodes.empty() || (step.kind != Step::Kind::kNode && step.kind != Step::Kind::kTable)) return false;
  const Node& node = graph.node(step.nodes[0]);
  const auto is_float_or_plain = [&](ValueId value) {
    return graph.type(value).dtype == DataType::kFloat32 || kernels::can_index_table(graph.type(value));
  };
  if (node.outputs.size() != 1 || !is_float_or_plain(node.output()) ||
      !std::ranges::all_of(node.inputs, is_float_or_plain))
    return false;
  const TensorType& result = result_of(graph, step);
  if (result.rank() < 2 || result.elements() == 0) return false;
  if (const auto* matmul = node.op.get_if<ops::MatMul>()) {
    return !matmul->transpose_a && schedule.storages[step.inputs[1]].home != Storage::Home::kConstant;
  }
  if (const auto* softmax = node.op.get_if<ops::Softmax>()) return softmax->axis == result.rank() - 1 && !softmax->log;
  if (const auto* slice = node.op.get_if<ops::Slice>()) {
    const int64_t first = slice->starts.back();
    return node.op ==
           ops::Slice::along(graph.shape(node.input()), result.rank() - 1, first, first + result.shape.back());
  }
  return node.op.is<ops::Unary>() || node.op.is<ops::Binary>() || node.op.is<ops::Clamp>() ||
         node.op.is<ops::Convert>();
}

class BandFinder {
 public:
  BandFinder(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule)
      : graph_(graph),
        refused_(refused),
        schedule_(schedule),
        readers_(readers_of(schedule)),
        writers_(readers_.size()) {
    for (size_t index = 0; index < schedule.steps.size(); ++index) {
      for (const size_t output : schedule.steps[index].outputs) writers_[output] = index;
    }
  }

  // Grows a group backwards from its last step, always by the latest step that only the group reads.
  void join_up_to(size_t last) {
    if (!may_join(last)) return;
    const Matrices result = Matrices::of(result_of(graph_, schedule_.steps[last]));
    std::set<size_t> group = {last};
    std::set<size_t> waiting;
    int64_t hidden_bytes = 0;
    const auto wait_for_writers = [&](size_t index) {
      for (const size_t input : schedule_.steps[index].inputs) {
        if (schedule_.storages[input].home == Storage::Home::kArena) waiting.insert(writers_[input]);
      }
    };
    for (wait_for_writers(last); !waiting.empty() && group.size() < kMostMembers;) {
      const size_t index = waiting.extract(std::prev(waiting.end())).value();
      if (!may_join(index) || !can_be_hidden(schedule_.steps[index], group, result)) continue;
      group.insert(index);
      hidden_bytes = std::max(hidden_bytes, result_of(graph_, schedule_.steps[index]).bytes());
      wait_for_writers(index);
    }
    if (hidden_bytes >= kLeastHiddenBytes && hidden_bytes / result.count >= kLeastMatrixBytes &&
        result.count * result.rows > 1)
      join(group);
  }

 private:
  bool may_join(size_t index) const {
    const Step& step = schedule_.steps[index];
    return works_by_rows(graph_, schedule_, step) && !refused_.contains(step.nodes[0]);
  }

  bool can_be_hidden(const Step& step, const std::set<size_t>& group, const Matrices& result) const {
    const size_t storage = step.outputs[0];
    return Matrices::of(result_of(graph_, step)).lines_up_with(result) &&
           std::ranges::all_of(readers_[storage], [&](size_t index) {
             if (!group.contains(index)) return false;
             const Step& reader = schedule_.steps[index];
             for (size_t slot = 0; slot < reader.inputs.size(); ++slot) {
               if (reader.inputs[slot] != storage) continue;
               if (!is_read_by_rows(graph_, reader, slot) ||
                   !Matrices::of(operand_of(graph_, reader, slot)).lines_up_with(result))
                 return false;
             }
             return true;
           });
  }

  // The steps that it takes are left with no nodes.
  void join(const std::set<size_t>& group) {
    Step joint{Step::Kind::kBanded};
    std::set<size_t> known;
    for (const size_t index : group) {
      const Step& member = joint.members.emplace_back(std::exchange(schedule_.steps[index], {}));
      joint.nodes.insert(joint.nodes.end(), member.nodes.begin(), member.nodes.end());
      for (const size_t input : member.inputs) {
        if (known.insert(input).second) joint.inputs.push_back(input);
      }
      known.insert(member.outputs[0]);
      joint.outputs = member.outputs;
    }
    schedule_.steps[*group.rbegin()] = std::move(joint);
  }

  const Graph& graph_;
  const std::unordered_set<NodeId>& refused_;
  Schedule& schedule_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<size_t> writers_;  // The last of each storage.
};

class BandedKernel final : public kernels::Kernel {
 public:
  BandedKernel(const Graph& graph, const Schedule& schedule, const Step& step, const kernels::Host& host)
      : Kernel(fmt::format("bands_{}", name_of(host))), result_(Matrices::of(result_of(graph, step))) {
    cut(graph, step, host.threads);
    const std::map<size_t, int64_t> hidden = lay_out(graph, step);
    const int64_t last_rows = bands_.count(bands_.tasks() - 1);
    for (const Step& member : step.members) {
      Stage& stage = stages_.emplace_back();
      for (size_t slot = 0; slot < member.inputs.size(); ++slot) {
        const auto found = hidden.find(member.inputs[slot]);
        stage.operands.push_back(found != hidden.end() ? Place{.offsets = {found->second}}
                                                       : outside(graph, step, member, slot));
      }
      if (&member != &step.members.back()) stage.output = hidden.at(member.outputs[0]);
      const std::optional<Tensor> table =
          member.kind == Step::Kind::kTable ? std::optional(tabulate(graph, member.nodes)) : std::nullopt;
      const auto for_rows = [&](int64_t rows) {
        const kernels::Host alone{host.microkernels};
        if (table) return kernels::table_kernel(*table, 0, rows * result_of(graph, member).shape.back(), alone);
        return kernels::choose_kernel(on_band(request_for(graph, schedule, member), rows), alone);
      };
      stage.whole = for_rows(bands_.per_task);
      stage.last = last_rows == bands_.per_task ? stage.whole : for_rows(last_rows);
      scratch_bytes_ = std::max(
          {scratch_bytes_, hidden_bytes_ + stage.whole->scratch_bytes(), hidden_bytes_ + stage.last->scratch_bytes()});
    }
    tasks_ = result_.count * bands_.tasks();
  }

  bool is_tuned() const {
    return std::ranges::none_of(stages_, [](const Stage& stage) {
      return stage.whole->name() == "reference" || stage.last->name() == "reference";
    });
  }

  void run(const kernels::Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t matrix = task / bands_.tasks();
    const int64_t band = task % bands_.tasks();
    const int64_t row = bands_.begin(band);
    for (const Stage& stage : stages_) {
      std::array<const std::byte*, kMostOperands> inputs{};
      for (size_t slot = 0; slot < stage.operands.size(); ++slot) {
        const Place& place = stage.operands[slot];
        inputs[slot] = place.input ? at.inputs[*place.input] + place.offsets[matrix] + row * place.row_bytes
                                   : scratch + place.offsets[0];
      }
      std::byte* const output =
          stage.output ? scratch + *stage.output : at.outputs[0] + (matrix * result_.rows + row) * result_.row_bytes;
      const Kernel& kernel = band + 1 < bands_.tasks() ? *stage.whole : *stage.last;
      for (int64_t part = 0; part < kernel.tasks(); ++part) {
        kernel.run({std::span(inputs).first(stage.operands.size()), {&output, 1}}, part, scratch + hidden_bytes_);
      }
    }
  }

 private:
  // One of the step's inputs, with an offset for each matrix of the result; or a place in the scratch.
  struct Place {
    std::optional<size_t> input;
    Ints offsets;
    int64_t row_bytes = 0;
  };

  struct Stage {
    std::vector<Place> operands;
    std::optional<int64_t> output;  // In the scratch.
    std::shared_ptr<const Kernel> whole;
    std::shared_ptr<const Kernel> last;  // For a matrix's last band, which may be shorter.
  };

  void cut(const Graph& graph, const Step& step, int threads) {
    constexpr int64_t kTileRows = 6;
    int64_t widest = 0;
    for (const Step& member : step.members) widest = std::max(widest, Matrices::of(result_of(graph, member)).row_bytes);
    const bool multiplies =
        std::ranges::any_of(step.members, [&](const Step& member) { return is_matmul(graph, member); });
    const int64_t most =
        std::max((multiplies ? kMatMulBandBytes : kBandBytes) / (2 * widest), multiplies ? kLeastMatMulRows : 1);
    const int64_t bands = std::max(ceil_div(result_.rows, most), ceil_div(threads, result_.count));
    bands_ = {result_.rows,
              std::min(result_.rows, round_up(ceil_div(result_.rows, bands), multiplies ? kTileRows : 1))};
  }

  // Where a band of each hidden storage lies in the scratch.
  std::map<size_t, int64_t> lay_out(const Graph& graph, const Step& step) {
    std::vector<Block> blocks;
    std::map<size_t, int64_t> places;
    for (int64_t time = 0; time < std::ssize(step.members); ++time) {
      const Step& member = step.members[time];
      for (const size_t input : member.inputs) {
        if (places.contains(input)) blocks[places[input]].last = time;
      }
      if (&member == &step.members.back()) break;
      places[member.outputs[0]] = time;
      blocks.push_back({bands_.per_task * Matrices::of(result_of(graph, member)).row_bytes, time, time});
    }
    const MemoryPlan plan = plan_memory(blocks);
    for (auto& [storage, place] : places) place = plan.offsets[place];
    hidden_bytes_ = round_up(plan.bytes, kBlockAlignment);
    return places;
  }

  static Place outside(const Graph& graph, const Step& step, const Step& member, size_t slot) {
    const TensorType type = operand_of(graph, member, slot);
    const Matrices own = Matrices::of(type);
    Place place{std::ranges::find(step.inputs, member.inputs[slot]) - step.inputs.begin(),
                kernels::tuned::broadcast_matrices(type.shape, result_of(graph, member).shape),
                is_read_by_rows(graph, member, slot) && own.rows > 1 ? own.row_bytes : 0};
    for (int64_t& offset : place.offsets) offset *= own.rows * own.row_bytes;
    return place;
  }

  // The same op on matrices, with that many rows.
  static kernels::Request on_band(kernels::Request request, int64_t rows) {
    Types& inputs = request.signature.inputs;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const int64_t own_rows = Matrices::of(inputs[slot]).rows;
      const bool is_whole = own_rows == 1 || (slot == 1 && request.op.is<ops::MatMul>());
      std::optional<Tensor>& constant = request.constants[slot];
      if (inputs[slot].elements() > 1) constant.reset();
      inputs[slot].shape = {is_whole ? own_rows : rows, inputs[slot].rank() > 0 ? inputs[slot].shape.back() : 1};
      if (constant) constant->type = inputs[slot];
    }
    Shape& result = request.signature.outputs[0].shape;
    result = {rows, result.back()};
    if (request.op.is<ops::Softmax>()) request.op = ops::Softmax{1};
    if (const auto* slice = request.op.get_if<ops::Slice>())
      request.op = ops::Slice{{0, slice->starts.back()}, {1, 1}, result};
    return request;
  }

  Matrices result_;
  kernels::tuned::Split bands_;  // Of a matrix's rows.
  std::vector<Stage> stages_;
  int64_t hidden_bytes_ = 0;  // The stages' own scratch follows.
};

}  // namespace

void fuse_bands(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule) {
  BandFinder finder(graph, refused, schedule);
  for (size_t index = schedule.steps.size(); index-- > 0;) finder.join_up_to(index);
  std::erase_if(schedule.steps, [](const Step& step) { return step.nodes.empty(); });
}

std::unique_ptr<kernels::Kernel> banded_kernel(const Graph& graph, const Schedule& schedule, const Step& step,
                                               const kernels::Host& host) {
  auto kernel = std::make_unique<BandedKernel>(graph, schedule, step, host);
  return kernel->is_tuned() ? std::move(kernel) : nullptr;
}

}  // namespace npuc::interpreter
