#include "delegate/speed/heads/strided_view.h"

#include <algorithm>

#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "delegate/speed/draft.h"

namespace npuc::speed {
namespace {

constexpr size_t kMostNodes = 12;

bool is_step(const Graph& graph, const Node& node) {
  const auto is_number = [&](ValueId input) { return graph.type(input).elements() == 1; };
  return node.op.is_elementwise() && !node.op.is_on_stored_values() &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_number) &&
         graph.shape(node.input()) == graph.shape(node.output());
}

bool is_strided_view(const Graph& graph, const Node& node) {
  if (graph.encoding(node.input()) != graph.encoding(node.output())) return false;
  if (node.op.is<ops::Gather>())
    return graph.constant(node.input(1)) != nullptr && graph.type(node.input(1)).elements() == 1;
  return node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>() || node.op.is<ops::Slice>();
}

// False if the new shape joins axes that are apart in the base.
bool reshape(StridedView& view, const Shape& shape) {
  Ints strides(shape.size());
  size_t axis = view.shape.size();
  int64_t left = 1;  // Elements, `stride` apart, that no new axis has taken yet.
  int64_t stride = 0;
  for (size_t index = shape.size(); index-- > 0;) {
    while (left % shape[index] != 0) {
      if (axis-- == 0) return false;
      if (left == 1) stride = view.strides[axis];
      if (view.shape[axis] > 1 && view.strides[axis] != stride * left) return false;
      left *= view.shape[axis];
    }
    strides[index] = stride;
    stride *= shape[index];
    left /= shape[index];
  }
  view.shape = shape;
  view.strides = strides;
  return true;
}

bool pass_through(const Graph& graph, const Node& node, StridedView& view) {
  if (const auto* transpose = node.op.get_if<ops::Transpose>()) {
    view.shape = permuted(view.shape, transpose->permutation);
    view.strides = permuted(view.strides, transpose->permutation);
  } else if (const auto* slice = node.op.get_if<ops::Slice>()) {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      view.offset += slice->starts[axis] * view.strides[axis];
      view.strides[axis] *= slice->steps[axis];
    }
    view.shape = slice->sizes;
  } else if (const auto* gather = node.op.get_if<ops::Gather>()) {
    int64_t& size = view.shape[gather->axis];
    const int64_t index = graph.constant(node.input(1))->to_integers()[0];
    if (index < -size || index >= size) return false;
    view.offset += (index + size) % size * view.strides[gather->axis];
    size = 1;
  } else if (!node.op.is<ops::Reshape>()) {
    view.steps.push_back(&node);
  }
  return reshape(view, graph.shape(node.output()));
}

}  // namespace

bool StridedView::has_order(const Shape& other_shape, const Ints& other_strides) const {
  StridedView view = *this;
  if (offset != 0 || element_count(shape) != element_count(other_shape) || !reshape(view, other_shape)) return false;
  for (size_t axis = 0; axis < other_shape.size(); ++axis) {
    if (other_shape[axis] > 1 && view.strides[axis] != other_strides[axis]) return false;
  }
  return true;
}

std::vector<StridedView> strided_views(const Graph& graph, ValueId value) {
  std::vector<StridedView> views;
  std::vector<const Node*> chain;
  while (chain.size() < kMostNodes && is_movable(graph.type(value))) {
    StridedView view{value, 0, {graph.type(value).elements()}, {1}, {}};
    reshape(view, graph.shape(value));
    if (std::ranges::all_of(chain, [&](const Node* node) { return pass_through(graph, *node, view); }))
      views.push_back(std::move(view));
    const Node* node = npu_producer(graph, value);
    if (node == nullptr || node->inputs.empty() || (!is_strided_view(graph, *node) && !is_step(graph, *node))) break;
    chain.insert(chain.begin(), node);
    value = node->input();
  }
  return views;
}

}  // namespace npuc::speed
