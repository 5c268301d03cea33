#include "api/compiler/quantize_shapes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/support/text.h"
#include "frontend/file/model.h"
#include "serializer/arrays/file_sets.h"
#include "serializer/arrays/stored_array.h"

namespace npuc {
namespace {

using frontend::Dimension;
using frontend::ValueInfo;
using Sizes = std::map<std::string, int64_t>;

struct FirstItem {
  std::map<std::string, Shape> shapes;
  bool is_only_item = true;
};

FirstItem first_item_of(const DataFiles& files, const std::vector<NamedType>& inputs) {
  const std::vector<arrays::FileSet> sets = arrays::find_file_sets(files.paths, inputs).sets;
  FirstItem item{{}, sets.size() == 1};
  if (sets.empty()) return item;
  for (const arrays::DataFile& file : sets[0].files) {
    const std::vector<arrays::StoredArray> held = arrays::open_arrays(file.path);
    for (const arrays::StoredArray& array : held) {
      const std::string& name = held.size() == 1 && !file.input.empty() ? file.input : array.name;
      if (!array.is_raw()) item.shapes[name.empty() ? "arr_0" : name] = array.type().shape;
    }
  }
  return item;
}

FirstItem first_item_of(const DataFunction& items) {
  FirstItem item;
  for (const auto& [name, array] : items(0).value_or(Arrays())) item.shapes[name] = array.shape();
  item.is_only_item = item.shapes.empty() || !items(1);
  return item;
}

FirstItem first_item_of(const Data& data, const std::vector<ValueInfo>& inputs) {
  if (const auto* streams = std::get_if<DataStreams>(&data)) return {first_item_of(streams->items).shapes, true};
  if (const auto* items = std::get_if<DataFunction>(&data)) return first_item_of(*items);
  std::vector<NamedType> names;
  for (const ValueInfo& input : inputs) names.push_back({input.name, {}});
  FirstItem item = first_item_of(std::get<DataFiles>(data), names);
  item.is_only_item = item.is_only_item || std::get<DataFiles>(data).separate_streams;
  return item;
}

// Negative where it is open.
int64_t size_of(const Dimension& dimension, const Sizes& known) {
  return dimension.size < 0 && known.contains(dimension.symbol) ? known.at(dimension.symbol) : dimension.size;
}

// With -1 for a first axis that may as well be counting samples.
std::optional<Shape> shape_in(const Shape& array, const std::vector<Dimension>& declared) {
  if (array.size() == declared.size() + 1) return Shape(array.begin() + 1, array.end());
  if (array.size() + 1 == declared.size()) return padded_to_rank(array, std::ssize(declared));
  if (array.size() != declared.size()) return std::nullopt;
  Shape shape = array;
  if (!shape.empty() && shape[0] != 1) shape[0] = -1;
  return shape;
}

}  // namespace

void take_shapes_from_data(const OnnxModel& model, const Data& data, ImportOptions& options, Report& report) {
  std::vector<ValueInfo> inputs = model.inputs();
  std::erase_if(inputs, [&](const ValueInfo& input) { return options.input_values.contains(input.name); });
  Sizes known = options.dims;
  const auto learn = [&](const ValueInfo& input, const Shape& shape) {
    for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis) {
      const std::string& symbol = (*input.shape)[axis].symbol;
      if (shape[axis] >= 0 && !symbol.empty() && symbol != "?") known.emplace(symbol, shape[axis]);
    }
  };
  for (const ValueInfo& input : inputs) {
    if (input.shape && options.input_shapes.contains(input.name)) learn(input, options.input_shapes.at(input.name));
  }
  const auto is_open = [&](const ValueInfo& input) {
    return input.shape && !options.input_shapes.contains(input.name) &&
           std::ranges::any_of(*input.shape, [&](const Dimension& each) { return size_of(each, known) < 0; });
  };
  if (!options.from.empty() || std::ranges::none_of(inputs, is_open)) return;

  const FirstItem item = first_item_of(data, inputs);
  std::vector<std::pair<const ValueInfo*, Shape>> found;
  for (size_t port = 0; port < inputs.size(); ++port) {
    const ValueInfo& input = inputs[port];
    const auto array = item.shapes.find(item.shapes.contains(input.name) ? input.name : fmt::format("arr_{}", port));
    if (!is_open(input) || array == item.shapes.end()) continue;
    if (std::optional<Shape> shape = shape_in(array->second, *input.shape)) found.emplace_back(&input, *shape);
  }
  for (const auto& [input, shape] : found) learn(*input, shape);
  for (auto& [input, shape] : found) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const int64_t size = size_of((*input->shape)[axis], known); size >= 0) shape[axis] = size;
    }
    // One array is a stack of samples. Each of several may be that too, or one sample with a long first axis.
    if (shape[0] < 0 && !item.is_only_item) continue;
    if (shape[0] < 0) shape[0] = 1;
    options.input_shapes[input->name] = shape;
    report.push_back({Remark::Kind::kRewrite,
                      "shape-from-data",
                      {input->name},
                      fmt::format("the samples give it the shape {}", to_string(shape))});
  }
}

}  // namespace npuc
