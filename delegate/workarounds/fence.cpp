#include "delegate/workarounds/fence.h"

#include <limits>
#include <optional>

#include "delegate/workarounds/parts.h"

namespace npuc::workarounds {
namespace {

constexpr int64_t kHighestRankOfPlainMax = 4;
constexpr int64_t kLowestInt32 = std::numeric_limits<int32_t>::min();

}  // namespace

ValueId add_fence(Patch& patch, ValueId value) {
  const TensorType type = patch.type(value);
  if (type.encoding) return add_fence(patch, value, *type.encoding);
  if (type.rank() > kHighestRankOfPlainMax) value = patch.reshape(value, around_axis(type.shape, 1));
  const ValueId lowest = type.dtype == DataType::kInt32 ? add_scalar(patch, kLowestInt32, type.dtype)
                                                        : add_scalar(patch, -ops::Bounds::kInfinity);
  return patch.reshape(add_binary(patch, Kind::kMax, value, lowest), type.shape);
}

ValueId add_fence(Patch& patch, ValueId value, const Encoding& encoding) {
  const ValueId lowest = patch.constant(Tensor::from_integers({encoding.dtype, {}, encoding}, Ints{encoding.min()}));
  return add_binary(patch, Kind::kMax, value, lowest, encoding);
}

bool is_fence(const Graph& graph, const Node& node) {
  const Tensor* bound = is_binary(&node, Kind::kMax) ? graph.constant(node.input(1)) : nullptr;
  const TensorType& result = graph.type(node.output());
  if (bound == nullptr || bound->type.rank() > 0 || bound->type.encoding != result.encoding) return false;
  if (result.encoding) return result.encoding->is_movable() && bound->to_integers()[0] == result.encoding->min();
  if (result.dtype == DataType::kInt32) return bound->to_integers()[0] == kLowestInt32;
  return result.dtype == DataType::kFloat32 && bound->to_floats()[0] == -ops::Bounds::kInfinity;
}

RewriteResult remove_fence(const Graph& graph, const Node& node) {
  if (!is_fence(graph, node)) return kNoMatch;
  Patch patch(graph, node);
  return patch.replace(node.output(), patch.convert(node.input(), graph.encoding(node.output())));
}

}  // namespace npuc::workarounds
