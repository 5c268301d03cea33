// HTP ignores a bias's encoding, and takes its integers to be int32 at input scale x weight scale. Any other bias would
// give wrong numbers and no error, so each reader gets a bias of its own in that form. If a bias cannot take that form,
// its op runs in float.

#include <cmath>
#include <limits>

#include "core/ir/ops/weighted.h"
#include "quant/encodings.h"
#include "quant/rewrites.h"

namespace npuc::quant {
namespace {

// Scales within this relative distance count as equal: two ways to compute one product differ by no more.
constexpr double kSameScale = 3e-7;

struct Requantized {
  Ints stored;
  bool unchanged = true;
};

// Requantizes the bias in double, since a float has too few digits for an int32. Nothing if a value does not fit.
std::optional<Requantized> requantized(const Tensor& bias, const Encoding& wanted) {
  const std::optional<Encoding>& given = bias.type.encoding;
  const std::vector<float> floats = bias.to_floats();
  const Ints integers = given ? bias.to_integers() : Ints{};
  Requantized result;
  for (int64_t i = 0; i < std::ssize(floats); ++i) {
    const double step = wanted.scale[wanted.scale_index(bias.type.shape, i)];
    double steps = floats[i] == 0 ? 0 : floats[i] / step;
    bool same = false;
    if (given) {
      const size_t index = given->scale_index(bias.type.shape, i);
      const double ratio = given->scale[index] / step;
      same = given->dtype == DataType::kInt32 && given->zero_point[index] == 0 && std::abs(ratio - 1) <= kSameScale;
      if (floats[i] != 0) steps = static_cast<double>(integers[i] - given->zero_point[index]) * (same ? 1 : ratio);
    }
    steps = std::nearbyint(steps);
    const bool fits = steps >= std::numeric_limits<int32_t>::min() && steps <= std::numeric_limits<int32_t>::max();
    if (!fits || !std::isfinite(step)) return std::nullopt;
    result.stored.push_back(static_cast<int64_t>(steps));
    result.unchanged = result.unchanged && same;
  }
  return result;
}

}  // namespace

RewriteResult encode_float_bias(const Graph& graph, const Node& node) {
  const Tensor* bias = ops::is_weighted(node.op) && node.inputs.size() > 2 ? graph.constant(node.input(2)) : nullptr;
  if (bias == nullptr || bias->type.encoding) return kNoMatch;
  const std::optional<Encoding> wanted = bias_encoding(node.op, graph.type(node.input(0)), graph.type(node.input(1)));
  if (!wanted || !requantized(*bias, *wanted)) return kNoMatch;
  return std::get<Patch>(repair_bias(graph, node)).say("");
}

RewriteResult repair_bias(const Graph& graph, const Node& node) {
  if (!ops::is_weighted(node.op) || node.inputs.size() < 3) return kNoMatch;
  const TensorType& given = graph.type(node.input(2));
  const std::optional<Encoding> wanted = bias_encoding(node.op, graph.type(node.input(0)), graph.type(node.input(1)));
  if (!wanted || given.encoding == wanted) return kNoMatch;

  const Tensor* bias = graph.constant(node.input(2));
  if (bias == nullptr)
    return as_float_island(graph, node).say("the bias is not a constant, so {} runs in float", node.op.label());
  const std::optional<Requantized> repaired = requantized(*bias, *wanted);
  if (!repaired) {
    return as_float_island(graph, node)
        .say("the bias does not fit int32 at input scale x weight scale, so {} runs in float; raise the weight scale",
             node.op.label());
  }
  Patch patch(graph, node);
  const ValueId constant = patch.constant(Tensor::from_integers(given.encoded_as(wanted), repaired->stored),
                                          graph.value_name(node.input(2)));
  if (!repaired->unchanged) patch.say("the bias {} became int32 at input scale x weight scale", to_string(given));
  return patch.rebuild(node, node.op, {node.input(0), node.input(1), constant});
}

}  // namespace npuc::quant
