#include "core/ir/ops/indexing.h"

#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

// Checks constant indices at import, so that a bad one gives a compiler message and not a failure on the device.
void check_known_indices(Builder& b, ValueId indices, int64_t length) {
  const Tensor* known = b.graph().constant(indices);
  if (known == nullptr) return;
  for (const int64_t index : known->to_integers()) {
    require(index >= -length && index < length, "the index {} is outside an axis of size {}", index, length);
  }
}

template <class Gather>
Results import_gather(NodeView& node, Builder& b) {
  const int64_t axis = node.axis(0);
  check_known_indices(b, node.input(1), node.shape()[axis]);
  return b.add(Gather{axis}, node.inputs());
}

Results import_scatter_elements(NodeView& node, Builder& b) {
  const int64_t axis = node.axis(0);
  check_known_indices(b, node.input(1), node.shape()[axis]);
  return b.add(ops::ScatterElements{axis, node.choice("reduction", ops::ScatterReduction::kNone)}, node.inputs());
}

Results import_one_hot(NodeView& node, Builder& b) {
  const std::vector<float> depth = node.constant(1, "depth").to_floats();
  require(depth.size() == 1 && depth[0] >= 1 && depth[0] <= 1 << 24, "its depth must be one number from 1 to 2^24");
  const ValueId given = node.input();
  const ValueId indices = b.dtype(given) == DataType::kInt32 ? given : b.cast(given, DataType::kInt64);
  const ops::OneHot op{normalized_axis(node.integer("axis", -1), node.rank() + 1), static_cast<int64_t>(depth[0])};
  return {b.add(op, {indices, node.input(2)}), node.type(2)};
}

// Position t of a sequence of length n comes from n - 1 - t, and the rest stay.
Results import_reverse_sequence(NodeView& node, Builder& b) {
  const int64_t batch_axis = normalized_axis(node.integer("batch_axis", 1), node.rank());
  const int64_t time_axis = normalized_axis(node.integer("time_axis", 0), node.rank());
  Shape per_batch(node.rank(), 1);
  per_batch[batch_axis] = node.shape()[batch_axis];
  const ValueId lengths = b.reshape(node.input(1), per_batch);
  const ValueId times = b.positions(node.shape()[time_axis], time_axis, node.rank());
  const ValueId mirrored = b.binary(Kind::kSub, b.binary(Kind::kSub, lengths, 1.0), times);
  const ValueId sources = b.expand(b.select(b.binary(Kind::kLess, times, lengths), mirrored, times), node.shape());
  return b.add(ops::GatherElements{time_axis}, {node.input(), sources});
}

// Writes new entries into a cache, at a position for each item of the batch.
Results import_tensor_scatter(NodeView& node, Builder& b) {
  const int64_t axis = node.axis(-2);
  const std::string mode = node.text("mode", "linear");
  require(mode == "linear" || mode == "circular", "its mode must be linear or circular");
  require(node.rank(1) == node.rank(0), "the update and the cache differ in rank");
  ValueId indices = b.positions(node.shape(1)[axis], axis, node.rank());
  if (node.has_input(2)) {
    Shape per_batch(node.rank(), 1);
    per_batch[0] = node.shape()[0];
    indices = b.binary(Kind::kAdd, indices, b.reshape(node.input(2), per_batch));
  }
  if (mode == "circular")
    indices = b.binary(Kind::kMod, indices, b.constant(Tensor::of<int64_t>({}, {node.shape()[axis]})));
  indices = b.expand(indices, node.shape(1));
  return b.add(ops::ScatterElements{axis}, {node.input(0), indices, node.input(1)});
}

}  // namespace

void add_indexing_importers(Importers& table) {
  table["Gather"] = import_gather<ops::Gather>;
  table["GatherElements"] = import_gather<ops::GatherElements>;
  table["GatherND"] = [](NodeView& node, Builder& b) {
    return b.add(ops::GatherNd{node.integer("batch_dims", 0)}, node.inputs());
  };
  table["Scatter"] = table["ScatterElements"] = import_scatter_elements;
  table["ScatterND"] = [](NodeView& node, Builder& b) {
    return b.add(ops::ScatterNd{node.choice("reduction", ops::ScatterReduction::kNone)}, node.inputs());
  };
  table["OneHot"] = import_one_hot;
  table["ReverseSequence"] = import_reverse_sequence;
  table["TensorScatter"] = import_tensor_scatter;
}

}  // namespace npuc::frontend
