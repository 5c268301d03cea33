#include "frontend/input_shapes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/support/spelling.h"
#include "core/support/text.h"
#include "frontend/schedule.h"

namespace npuc::frontend {
namespace {

// Some exporters write "?" for every open dimension, which does not make them equal.
bool has_symbol(const Dimension& dimension) { return !dimension.symbol.empty() && dimension.symbol != "?"; }

std::string declared_shape(const ValueInfo& info) {
  if (!info.shape) return "no shape";
  Names parts;
  for (const Dimension& dimension : *info.shape) {
    const std::string open = has_symbol(dimension) ? printable(dimension.symbol) : "?";
    parts.push_back(dimension.size >= 0 ? std::to_string(dimension.size) : open);
  }
  return "[" + join(parts, ",") + "]";
}

void collect_symbols(const ValueInfo& info, std::set<std::string>& symbols) {
  if (!info.shape) return;
  for (const Dimension& dimension : *info.shape) {
    if (has_symbol(dimension)) symbols.insert(dimension.symbol);
  }
}

void require_one_of(const std::string& name, const Names& choices, std::string_view keyword, std::string_view kind) {
  if (std::find(choices.begin(), choices.end(), name) != choices.end()) return;
  fail("{} names {}, and the model has no such {} (it has {}){}", spelled::option(keyword), quote(name), kind,
       choices.empty() ? "none" : quote_list(choices), did_you_mean(name, choices));
}

Tensor tensor_of(const TensorType& type, const std::vector<double>& values) {
  if (type.dtype == DataType::kFloat64) return Tensor::of(type.shape, values);
  if (is_float(type.dtype)) return Tensor::from_floats(type, std::vector<float>(values.begin(), values.end()));
  constexpr double kLargestExact = 0x1p53;
  for (const double value : values) {
    require(value == std::trunc(value) && std::abs(value) <= kLargestExact, "{} gives it {}, and it holds {}",
            spelled::option("input_values"), value, name_of(type.dtype));
  }
  return Tensor::from_integers(type, Ints(values.begin(), values.end()));
}

}  // namespace

std::vector<ValueInfo> real_inputs(const OnnxGraph& graph) {
  NameSet initializers;
  for (const StoredTensor& tensor : graph.initializers) initializers.insert(tensor.name);
  std::vector<ValueInfo> inputs = graph.inputs;
  std::erase_if(inputs, [&](const ValueInfo& input) { return initializers.contains(input.name); });
  return inputs;
}

InputShapes::InputShapes(const OnnxGraph& graph, const ImportOptions& options)
    : shapes_(options.input_shapes), dims_(options.dims), values_(options.input_values) {
  const std::vector<ValueInfo> inputs = real_inputs(graph);
  Names names = names_of(inputs);
  names.insert(names.end(), options.from.begin(), options.from.end());
  std::set<std::string> symbols;
  for (const ValueInfo& input : inputs) collect_symbols(input, symbols);
  for (const ValueInfo& info : graph.value_infos) {
    if (std::find(options.from.begin(), options.from.end(), info.name) != options.from.end()) {
      collect_symbols(info, symbols);
    }
  }
  for (const auto& [name, shape] : shapes_) require_one_of(name, names, "input_shapes", "input");
  for (const auto& [name, values] : values_) require_one_of(name, names, "input_values", "input");
  for (const auto& [name, size] : dims_) {
    require_one_of(name, Names(symbols.begin(), symbols.end()), "dims", "dimension");
    if (size < 0) fail_usage("{} gives {} the size {}", spelled::option("dims"), quote(name), size);
  }
  for (const ValueInfo& input : inputs) {
    if (shapes_.contains(input.name)) take_sizes_from(input, shapes_.at(input.name));
  }
}

// A dimension pinned in one input is pinned in the others that name it.
void InputShapes::take_sizes_from(const ValueInfo& input, const Shape& given) {
  if (!input.shape) return;
  const auto fits = [](const Dimension& dimension, int64_t size) {
    return dimension.size < 0 || dimension.size == size;
  };
  if (!std::equal(input.shape->begin(), input.shape->end(), given.begin(), given.end(), fits)) {
    fail("{} gives {} the shape {}, and the model fixes it as {}", spelled::option("input_shapes"), quote(input.name),
         to_string(given), declared_shape(input));
  }
  for (size_t axis = 0; axis < given.size(); ++axis) {
    const Dimension& dimension = (*input.shape)[axis];
    if (!has_symbol(dimension)) continue;
    const int64_t known = dims_.emplace(dimension.symbol, given[axis]).first->second;
    if (known != given[axis]) {
      fail("{} makes the dimension {} of {} {}, and it is {} elsewhere", spelled::option("input_shapes"),
           quote(dimension.symbol), quote(input.name), given[axis], known);
    }
  }
}

int64_t InputShapes::size_of(const Dimension& dimension) const {
  const auto found = dims_.find(dimension.symbol);
  return found != dims_.end() ? found->second : dimension.size;
}

std::optional<Shape> InputShapes::shape_of(const ValueInfo& info) const {
  if (const auto found = shapes_.find(info.name); found != shapes_.end()) return found->second;
  if (!info.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *info.shape) {
    shape.push_back(size_of(dimension));
    if (shape.back() < 0) return std::nullopt;
  }
  return shape;
}

std::optional<Tensor> InputShapes::value_of(const ValueInfo& info) const {
  const auto found = values_.find(info.name);
  const std::optional<Shape> shape = shape_of(info);
  if (found == values_.end() || !shape) return std::nullopt;
  const TensorType type{to_edge_dtype(info.type), *shape};
  type.check();
  const std::vector<double>& values = found->second;
  if (values.size() == 1) return tensor_of(type, std::vector<double>(type.elements(), values[0]));
  if (std::ssize(values) != type.elements()) {
    fail("{} gives it {}, and its shape is {}", spelled::option("input_values"), count_of(std::ssize(values), "number"),
         to_string(*shape));
  }
  return tensor_of(type, values);
}

std::string InputShapes::explain_open(const std::vector<ValueInfo>& infos) const {
  Names found;
  spelled::Entries dims;
  spelled::Entries shapes;
  const auto add_once = [](spelled::Entries& entries, const std::string& name, const std::string& value) {
    if (std::ranges::count(entries, std::pair(name, value)) == 0) entries.emplace_back(name, value);
  };
  for (const ValueInfo& info : infos) {
    found.push_back(fmt::format("{} has {}", quote(info.name), declared_shape(info)));
    const std::vector<Dimension> shape = info.shape.value_or(std::vector<Dimension>(2));
    const auto is_nameless = [&](const Dimension& dimension) {
      return size_of(dimension) < 0 && !has_symbol(dimension);
    };
    const bool needs_whole_shape = std::any_of(shape.begin(), shape.end(), is_nameless);
    Names sizes;
    for (const Dimension& dimension : shape) {
      sizes.push_back(size_of(dimension) < 0 ? "N" : std::to_string(size_of(dimension)));
      if (size_of(dimension) < 0 && !needs_whole_shape) add_once(dims, dimension.symbol, "N");
    }
    if (needs_whole_shape) add_once(shapes, info.name, join(sizes, ",") + (info.shape ? "" : ",..."));
  }
  Names options;
  if (!dims.empty()) options.push_back(spelled::numbers_by_name("dims", dims));
  if (!shapes.empty()) options.push_back(spelled::numbers_by_name("input_shapes", shapes));
  return fmt::format(
      "the NPU needs fixed shapes, and {}. {} takes any length. For one shape, add this, with a size for each N: {}",
      join(found), spelled::command("delegate"), spelled::together(options));
}

}  // namespace npuc::frontend
