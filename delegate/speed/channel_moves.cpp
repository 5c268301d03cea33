// Removes channel shuffles. HTP shuffles channels by transposing the image twice, which costs more than all the
// convolutions of a ShuffleNet. A shuffle, with the Slices after it, only picks channels by index. A convolution that
// reads them can take the unshuffled tensor, with its weights moved to those indices. For other readers, a 1 x 1
// convolution does the picking.
#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/shuffle.h"
#include "core/ir/ops/weighted.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

// Limits the weight of the 1 x 1 convolution, which grows with the square of the channels.
constexpr int64_t kMostChannels = 1024;
// A convolution's input channels may grow by this factor. The added ones have weights of zero.
constexpr int64_t kMostWidening = 2;

// For each channel of the node's result, the input channel that it copies. Empty if the node does more than pick
// channels of an image.
Ints picked_by(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || !node.cpu_reason.empty()) return {};
  const TensorType& input = graph.type(node.input());
  TensorType output = graph.type(node.output());
  if (input.rank() != 4 || output.rank() != 4 || !is_movable(input) || input.shape[1] > kMostChannels) return {};
  const int64_t count = std::exchange(output.shape[1], input.shape[1]);
  if (output != input) return {};
  Ints picked;
  if (const auto* shuffle = node.op.get_if<ops::ChannelShuffle>()) {
    for (int64_t i = 0; i < count; ++i)
      picked.push_back(i % shuffle->groups * (count / shuffle->groups) + i / shuffle->groups);
  } else if (const auto* slice = node.op.get_if<ops::Slice>()) {
    if (slice->steps[0] != 1 || slice->steps[2] != 1 || slice->steps[3] != 1) return {};
    for (int64_t i = 0; i < count; ++i) picked.push_back(slice->starts[1] + i * slice->steps[1]);
  } else if (const auto* gather = node.op.get_if<ops::Gather>(); gather != nullptr && gather->axis == 1) {
    if (const Tensor* indices = graph.constant(node.input(1))) picked = indices->to_integers();
    for (int64_t& index : picked) index += index < 0 ? input.shape[1] : 0;
    if (std::ranges::any_of(picked, [&](int64_t index) { return index < 0 || index >= input.shape[1]; })) return {};
  }
  return picked;
}

struct Picking {
  ValueId source;
  Ints channels;
};

// Traces the value's channels back through shuffles, Slices and Gathers. Nothing if they are one contiguous run of the
// source's channels, which HTP slices cheaply.
std::optional<Picking> trace(const Graph& graph, ValueId value) {
  if (graph.type(value).rank() != 4) return std::nullopt;
  Picking picking{value, identity_permutation(std::min(graph.shape(value)[1], kMostChannels + 1))};
  if (std::ssize(picking.channels) > kMostChannels) return std::nullopt;
  while (const Node* producer = graph.producer(picking.source)) {
    const Ints picked = picked_by(graph, *producer);
    if (picked.empty()) break;
    for (int64_t& channel : picking.channels) channel = picked[channel];
    picking.source = producer->input();
  }
  const auto is_gap = [](int64_t channel, int64_t next) { return next != channel + 1; };
  if (std::ranges::adjacent_find(picking.channels, is_gap) == picking.channels.end()) return std::nullopt;
  return picking;
}

// Widens a weight to `width` input channels: channel i moves to channels[i], and the others are zeros.
template <class T>
std::vector<T> scattered(const std::vector<T>& values, const Shape& shape, const Ints& channels, int64_t width,
                         const std::vector<T>& zeros) {
  const int64_t taps = shape[2] * shape[3];
  std::vector<T> result;
  for (int64_t output = 0; output < shape[0]; ++output) {
    result.insert(result.end(), width * taps, zeros[output % zeros.size()]);
    for (int64_t i = 0; i < shape[1]; ++i) {
      std::copy_n(values.begin() + (output * shape[1] + i) * taps, taps,
                  result.begin() + (output * width + channels[i]) * taps);
    }
  }
  return result;
}

}  // namespace

std::optional<Faster> shuffle_into_weights(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  const auto* conv = node.op.get_if<ops::Conv>();
  const Tensor* weight = conv != nullptr && conv->groups == 1 ? graph.constant(node.input(1)) : nullptr;
  const std::optional<Picking> picking = weight != nullptr ? trace(graph, node.input()) : std::nullopt;
  if (!picking) return std::nullopt;
  const Ints& channels = picking->channels;
  const int64_t width = graph.shape(picking->source)[1];
  const std::optional<Encoding>& encoding = weight->type.encoding;
  if (std::set(channels.begin(), channels.end()).size() != channels.size()) return std::nullopt;
  if (encoding && (encoding->is_per_block() || encoding->axis.value_or(0) != 0)) return std::nullopt;
  const Shape& shape = weight->type.shape;
  if (width > (shape[2] * shape[3] == 1 ? kMostWidening : 1) * shape[1]) return std::nullopt;

  TensorType type = weight->type;
  type.shape[1] = width;
  const Tensor moved =
      encoding ? Tensor::from_integers(type, scattered(weight->to_integers(), shape, channels, width,
                                                       Ints(encoding->zero_point.begin(), encoding->zero_point.end())))
               : Tensor::from_floats(type, scattered(weight->to_floats(), shape, channels, width, {0.0F}));
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = picking->source;
  inputs[1] = draft.constant(moved, graph.value_name(node.input(1)));
  return Faster{draft.redo(node, node.op, std::move(inputs)), "the shuffle of its channels went into its weight"};
}

std::optional<Faster> shuffle_as_conv(Draft& draft, const Node& node) {
  const Graph& graph = draft.graph();
  const auto picks_on = [&](Use use) { return !picked_by(graph, graph.node(use.node)).empty(); };
  if (!graph.is_output(node.output()) && std::ranges::all_of(graph.uses(node.output()), picks_on)) return std::nullopt;
  const std::optional<Picking> picking = trace(graph, node.output());
  if (!picking || graph.shape(node.output())[2] == 1) return std::nullopt;  // On one row a Conv is no faster.

  const int64_t width = graph.shape(picking->source)[1];
  TensorType type{DataType::kFloat32, {std::ssize(picking->channels), width, 1, 1}};
  // The scale is 1/64 because a stored weight of 1 would turn the convolution back into a copy, which Qualcomm's cycle
  // estimate leaves uncosted.
  if (graph.encoding(node.output())) type = type.encoded_as(Encoding::per_tensor(DataType::kInt8, 1.0F / 64, 0));
  std::vector<float> ones(type.elements());
  for (int64_t i = 0; i < type.shape[0]; ++i) ones[i * width + picking->channels[i]] = 1;
  const ValueId weight = draft.constant(Tensor::from_floats(type, ones));
  return Faster{draft.redo(node, ops::Conv{ops::Window::plain(2)}, {picking->source, weight}),
                "a 1 x 1 Conv picks the shuffled channels"};
}

}  // namespace npuc::speed
