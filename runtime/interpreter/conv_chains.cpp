#include "runtime/interpreter/conv_chains.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"

namespace npuc::interpreter {
namespace {

// Smaller tensors stay in the second cache anyway, and larger weights would push the lines out of it.
constexpr int64_t kLeastImageBytes = 1280 << 10;
constexpr int64_t kMostWeightBytes = 64 << 10;
constexpr int64_t kLinesBytes = 384 << 10;  // Of all the hidden tensors together.
constexpr int64_t kLeastLines = 16;
constexpr size_t kMostLayers = 6;

// A half-open range of an image's lines.
struct Lines {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t count() const { return end - begin; }
};

// A member, as seen along the height of its images.
struct Layer {
  const ops::Conv& conv;
  const TensorType& input;
  const TensorType& weight;
  const TensorType& output;

  Layer(const Graph& graph, const Step& step) : Layer(graph, graph.node(step.nodes[0])) {}
  Layer(const Graph& graph, const Node& node)
      : conv(node.op.get<ops::Conv>()),
        input(graph.type(node.input())),
        weight(graph.type(node.input(1))),
        output(graph.type(node.output())) {}

  int64_t extent() const { return conv.window.extent(0, weight.shape[0]); }

  // With the padding.
  Lines reach(Lines results) const {
    const int64_t stride = conv.window.strides[0];
    const int64_t pad = conv.window.pads_begin[0];
    return {results.begin * stride - pad, (results.end - 1) * stride - pad + extent()};
  }

  Lines reads(Lines results) const {
    const Lines all = reach(results);
    return {std::max<int64_t>(all.begin, 0), std::min(all.end, input.shape[1])};
  }
};

int64_t line_bytes(const TensorType& image) { return image.shape[2] * image.shape[3] * size_of(image.dtype); }

// A dense kernel at a stride of 1 is left out: by Winograd's method, its floats would depend on where the lines are
// cut.
bool may_be_member(const Graph& graph, const Schedule& schedule, const Step& step) {
  if (step.nodes.empty() || (step.kind != Step::Kind::kNode && step.kind != Step::Kind::kFollowed)) return false;
  const Node& node = graph.node(step.nodes[0]);
  if (!node.op.is<ops::Conv>() || !node.op.is_channels_last() || graph.type(node.input()).rank() != 4) return false;
  for (size_t slot = 1; slot < node.inputs.size(); ++slot) {
    if (schedule.storages[step.inputs[slot]].home != Storage::Home::kConstant) return false;
  }
  const Layer layer(graph, step);
  const ops::Window& window = layer.conv.window;
  const bool is_light =
      layer.conv.groups > 1 || layer.weight.shape[0] * layer.weight.shape[1] == 1 || window.strides[0] > 1;
  return is_light && layer.weight.bytes() <= kMostWeightBytes && layer.output.shape[1] >= kLeastLines &&
         std::max(window.pads_begin[0], window.pads_end[0]) < layer.extent();
}

class ChainedKernel final : public kernels::Kernel {
 public:
  ChainedKernel(const Graph& graph, const Schedule& schedule, const Step& step, const kernels::Host& host)
      : Kernel(fmt::format("chain_{}", name_of(host))) {
    size_t next_input = 1;
    for (const Step& member : step.members) {
      const Layer& layer = layers_.emplace_back(graph, member);
      Stage& stage = stages_.emplace_back();
      if (const std::optional<TensorType>& addend = member.followers.addend) {
        stage.addend = next_input++;
        stage.addend_has_lines = addend->elements() == layer.output.elements();
      }
    }
    const int64_t images = layers_.back().output.shape[0];
    const int64_t height = layers_.back().output.shape[1];
    const int64_t stretch = ceil_div(height, host.threads == 1 ? 1 : ceil_div(int64_t{2} * host.threads, images));
    const int64_t lines = lines_at_once(stretch);
    for (int64_t first = 0; first < height; first += stretch) {
      std::vector<Lines> held(layers_.size());
      std::vector<Call>& calls = stretches_.emplace_back();
      const int64_t end = std::min(first + stretch, height);
      for (int64_t line = first; line < end; line += lines)
        plan(layers_.size() - 1, {line, std::min(line + lines, end)}, held, calls);
    }
    for (Stage& stage : stages_)
      stage.offset = std::exchange(hidden_bytes_, hidden_bytes_ + round_up(stage.bytes, kBlockAlignment));
    for (std::vector<Call>& calls : stretches_) {
      for (Call& call : calls)
        call.kernel =
            kernel_for(call, request_for(graph, schedule, step.members[call.stage]), step.members[call.stage], host);
    }
    tasks_ = images * std::ssize(stretches_);
  }

  bool is_tuned() const {
    return std::ranges::all_of(kernels_, [](const auto& entry) { return entry.second != nullptr; });
  }

  void run(const kernels::Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t image = task / std::ssize(stretches_);
    const auto offset_of = [&](const TensorType& type, int64_t line) {
      return (image * type.shape[1] + line) * line_bytes(type);
    };
    for (const Call& call : stretches_[task % stretches_.size()]) {
      const Stage& stage = stages_[call.stage];
      const Layer& layer = layers_[call.stage];
      const int64_t result_offset = offset_of(layer.output, call.results.begin);
      std::byte* output = nullptr;
      if (call.stage + 1 < stages_.size()) {
        std::byte* const own = scratch + stage.offset;
        const int64_t bytes = line_bytes(layer.output);
        std::memmove(own, own + call.kept.begin * bytes, call.kept.count() * bytes);
        output = own + call.kept.count() * bytes;
      } else {
        output = at.outputs[0] + result_offset;
      }
      if (call.kernel == nullptr) continue;
      const std::array<const std::byte*, 2> inputs = {
          call.stage > 0 ? scratch + stages_[call.stage - 1].offset
                         : at.inputs[0] + offset_of(layer.input, layer.reads(call.results).begin),
          stage.addend ? at.inputs[*stage.addend] + (stage.addend_has_lines ? result_offset : 0) : nullptr};
      for (int64_t part = 0; part < call.kernel->tasks(); ++part)
        call.kernel->run({inputs, {&output, 1}}, part, scratch + hidden_bytes_);
    }
  }

  std::vector<std::span<const std::byte>> packed_weights() const override {
    std::map<const std::byte*, std::span<const std::byte>> distinct;
    for (const auto& [key, kernel] : kernels_) {
      for (const std::span<const std::byte> weights : kernel->packed_weights()) distinct[weights.data()] = weights;
    }
    std::vector<std::span<const std::byte>> all;
    all.reserve(distinct.size());
    for (const auto& [start, weights] : distinct) all.push_back(weights);
    return all;
  }

 private:
  struct Stage {
    std::optional<size_t> addend;  // Which of the step's inputs.
    bool addend_has_lines = false;
    int64_t offset = 0;  // Of its lines in the scratch, unless it is the last.
    int64_t bytes = 0;
  };

  // A stage moves the lines that are still needed to the front of its place, and writes new ones after them.
  struct Call {
    size_t stage;
    Lines kept;  // Counted from the front.
    Lines results;
    const Kernel* kernel = nullptr;  // Null if there are no results.
  };

  int64_t lines_at_once(int64_t most) const {
    const auto bytes_for = [&](int64_t lines) {
      int64_t bytes = 0;
      for (size_t index = layers_.size() - 1; index > 0; --index) {
        bytes += layers_[index].reach({0, lines}).count() * line_bytes(layers_[index].input);
        lines *= layers_[index].conv.window.strides[0];
      }
      return bytes;
    };
    int64_t lines = 1;
    while (lines < most && bytes_for(lines + 1) <= kLinesBytes) ++lines;
    return ceil_div(most, ceil_div(most, lines));
  }

  // Adds the calls after which a stage holds these lines.
  void plan(size_t stage, Lines wanted, std::vector<Lines>& held, std::vector<Call>& calls) {
    const bool is_last = stage + 1 == layers_.size();
    const Lines before = std::exchange(held[stage], wanted);
    const int64_t kept = is_last ? 0 : std::max<int64_t>(before.end - wanted.begin, 0);
    const Lines results{wanted.begin + kept, wanted.end};
    if (stage > 0 && results.count() > 0) plan(stage - 1, layers_[stage].reads(results), held, calls);
    calls.push_back({stage, {before.count() - kept, before.count()}, results});
    if (!is_last)
      stages_[stage].bytes = std::max(stages_[stage].bytes, wanted.count() * line_bytes(layers_[stage].output));
  }

  const Kernel* kernel_for(const Call& call, kernels::Request request, const Step& member, const kernels::Host& host) {
    if (call.results.count() == 0) return nullptr;
    const Layer& layer = layers_[call.stage];
    const Lines read = layer.reads(call.results);
    ops::Conv conv = layer.conv;
    conv.window.pads_begin[0] = read.begin - layer.reach(call.results).begin;
    conv.window.pads_end[0] = layer.reach(call.results).end - read.end;
    const auto [entry, is_new] = kernels_.try_emplace(
        {static_cast<int64_t>(call.stage), call.results.count(), conv.window.pads_begin[0], read.count()});
    if (!is_new) return entry->second.get();

    request.op = conv;
    Shape& data = request.signature.inputs[0].shape;
    Shape& result = request.signature.outputs[0].shape;
    data[0] = result[0] = 1;
    data[1] = read.count();
    result[1] = call.results.count();
    kernels::Followers followers = member.followers;
    if (followers.addend && stages_[call.stage].addend_has_lines) followers.addend->shape = result;
    entry->second = kernels::choose_followed_kernel(request, followers, {host.microkernels});
    if (entry->second) scratch_bytes_ = std::max(scratch_bytes_, hidden_bytes_ + entry->second->scratch_bytes());
    return entry->second.get();
  }

  std::vector<Layer> layers_;
  std::vector<Stage> stages_;
  std::vector<std::vector<Call>> stretches_;
  std::map<std::array<int64_t, 4>, std::unique_ptr<Kernel>> kernels_;  // By stage and by the lines' shape.
  int64_t hidden_bytes_ = 0;                                           // The stages' own scratch follows.
};

// Its inputs are the first member's data, and then the members' addends.
Step joined(std::vector<Step> members) {
  Step joint{.kind = Step::Kind::kChained, .inputs = {members[0].inputs[0]}, .outputs = members.back().outputs};
  for (const Step& member : members) {
    joint.nodes.insert(joint.nodes.end(), member.nodes.begin(), member.nodes.end());
    if (member.followers.addend) joint.inputs.push_back(member.inputs.back());
  }
  joint.members = std::move(members);
  return joint;
}

}  // namespace

void fuse_conv_chains(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule) {
  const std::vector<std::vector<size_t>> readers = readers_of(schedule);
  std::vector<Step>& steps = schedule.steps;
  const auto may_join = [&](const Step& step) {
    return may_be_member(graph, schedule, step) && !refused.contains(step.nodes[0]);
  };
  const auto next_after = [&](const Step& step) -> std::optional<size_t> {
    const size_t output = step.outputs[0];
    const Storage& storage = schedule.storages[output];
    if (storage.home != Storage::Home::kArena || storage.bytes < kLeastImageBytes || readers[output].size() != 1)
      return std::nullopt;
    const Step& next = steps[readers[output][0]];
    const bool follows =
        may_join(next) && next.inputs[0] == output && Layer(graph, next).input.shape == Layer(graph, step).output.shape;
    return follows ? std::optional(readers[output][0]) : std::nullopt;
  };
  for (size_t first = 0; first < steps.size(); ++first) {
    if (!may_join(steps[first]) || !next_after(steps[first])) continue;
    std::vector<Step> members;
    size_t last = first;
    for (std::optional<size_t> index = first; index && members.size() < kMostLayers;
         index = next_after(members.back())) {
      last = *index;
      members.push_back(std::exchange(steps[last], {}));
    }
    steps[last] = joined(std::move(members));
  }
  std::erase_if(steps, [](const Step& step) { return step.nodes.empty(); });
}

std::unique_ptr<kernels::Kernel> chained_kernel(const Graph& graph, const Schedule& schedule, const Step& step,
                                                const kernels::Host& host) {
  auto kernel = std::make_unique<ChainedKernel>(graph, schedule, step, host);
  return kernel->is_tuned() ? std::move(kernel) : nullptr;
}

}  // namespace npuc::interpreter
