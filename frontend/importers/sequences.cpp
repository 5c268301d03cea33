// Imports sequence ops whose length and positions are known, as exporters write for unbind, chunk and stack. They are
// resolved at import, so the IR has no sequences.
#include <algorithm>

#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

constexpr int64_t kLongestSequence = 1 << 16;

// `slots` is the length, or one more for an insertion.
int64_t position_in(NodeView& node, size_t operand, int64_t slots) {
  const int64_t length = std::ssize(node.sequence());
  const int64_t given = node.has_input(operand) ? node.constant_int(operand, "position") : slots - 1;
  const int64_t position = given < 0 ? given + length : given;
  require(position >= 0 && position < slots, "position {} is outside a sequence of {}", given, length);
  return position;
}

Results import_insert(NodeView& node, Builder& /*unused*/) {
  Values items = node.sequence();
  require(std::ssize(items) < kLongestSequence, "a sequence may have at most {} items", kLongestSequence);
  items.insert(items.begin() + position_in(node, 2, std::ssize(items) + 1), node.input(1));
  return Results::sequence(items);
}

Results import_erase(NodeView& node, Builder& /*unused*/) {
  Values items = node.sequence();
  items.erase(items.begin() + position_in(node, 1, std::ssize(items)));
  return Results::sequence(items);
}

Results import_split_to_sequence(NodeView& node, Builder& b) {
  const int64_t axis = node.axis(0);
  const int64_t length = node.shape()[axis];
  const bool drops_axis = !node.flag("keepdims", true) && !node.has_input(1);
  Ints sizes = node.has_input(1) ? node.constant_ints(1, "split") : Ints{1};
  if (!node.has_input(1) || node.rank(1) == 0) {
    const int64_t size = sizes[0];
    require(size > 0 && length / size <= kLongestSequence, "it cannot split {} into parts of {}", length, size);
    sizes.assign(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
  }
  Values items;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= length - begin, "its sizes do not fit an axis of {}", length);
    const ValueId part = b.slice(node.input(), axis, begin, begin + size);
    Shape shape = b.shape(part);
    if (drops_axis) shape.erase(shape.begin() + axis);
    items.push_back(b.reshape(part, shape));
    begin += size;
  }
  return Results::sequence(items);
}

Results import_concat_from_sequence(NodeView& node, Builder& b) {
  Values items = node.sequence();
  require(!items.empty(), "the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t axis = normalized_axis(node.get<int64_t>("axis"), b.rank(items[0]) + (stacks ? 1 : 0));
  for (ValueId& item : items) {
    Shape shape = b.shape(item);
    if (stacks) shape.insert(shape.begin() + std::min(axis, std::ssize(shape)), 1);
    item = b.reshape(item, shape);
  }
  return b.concat(items, axis);
}

}  // namespace

void add_sequence_importers(Importers& table) {
  table["SequenceEmpty"] = [](NodeView& node, Builder& /*unused*/) {
    node.ignore({"dtype"});
    return Results::sequence({});
  };
  table["SequenceConstruct"] = [](NodeView& node, Builder& /*unused*/) { return Results::sequence(node.inputs()); };
  table["SequenceInsert"] = import_insert;
  table["SequenceErase"] = import_erase;
  table["SequenceAt"] = [](NodeView& node, Builder& /*unused*/) {
    return node.sequence()[position_in(node, 1, std::ssize(node.sequence()))];
  };
  table["SequenceLength"] = [](NodeView& node, Builder& b) {
    return b.constant(Tensor::of<int64_t>({}, {std::ssize(node.sequence())}));
  };
  table["SplitToSequence"] = import_split_to_sequence;
  table["ConcatFromSequence"] = import_concat_from_sequence;
}

}  // namespace npuc::frontend
