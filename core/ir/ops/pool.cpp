#include "core/ir/ops/pool.h"

#include <algorithm>
#include <array>

#include "core/ir/ops/checks.h"

namespace npuc::ops {

std::span<const std::string_view> enum_names(Pool::Kind /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"MaxPool", "AveragePool", "LpPool"});
  return kNames;
}

std::span<const std::string_view> enum_names(Pool::Indices /*unused*/) {
  static constexpr auto kNames = std::to_array<std::string_view>({"none", "row_major", "column_major"});
  return kNames;
}

Window Pool::window_without_ceil_mode(const Shape& input) const {
  const Shape output = window.output_size(input, kernel, ceil_mode);
  Window result = window;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t reach = (output[axis] - 1) * window.strides[axis] + window.extent(axis, kernel[axis]);
    result.pads_end[axis] = std::max(window.pads_end[axis], reach - window.pads_begin[axis] - input[axis]);
  }
  return result;
}

void Pool::fields(Fields& field) {
  field("kind", kind);
  field("kernel", kernel);
  window.fields(field);
  field("ceil_mode", ceil_mode);
  field("count_include_pad", count_include_pad);
  field("p", p);
  field("indices", indices);
  field("channels_last", channels_last);
}

Types Pool::infer(Operands operands) const {
  expect_count(operands, 1);
  expect_number(operands[0]);
  if (kind != Kind::kMax || is_float(operands[0].dtype)) expect_float32(operands);
  require(p >= 1, "p is {} and must be positive", p);
  require(indices == Indices::kNone || kind == Kind::kMax, "only a maximum has indices");
  Image image = Image::of(operands[0], channels_last);
  image.spatial = window.output_size(image.spatial, kernel, ceil_mode);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    require(std::max(window.pads_begin[axis], window.pads_end[axis]) < window.extent(axis, kernel[axis]),
            "the padding of spatial axis {} is as wide as the kernel, so a window would hold nothing", axis);
  }
  Types results = {{operands[0].dtype, image.shape(channels_last)}};
  if (indices != Indices::kNone) results.push_back({DataType::kInt64, results[0].shape});
  return results;
}

std::string_view Pool::label() const { return name_of(kind); }

std::string Pool::qnn_name(const Signature& /*unused*/) const {
  if (kind == Kind::kLp) return p == 2 && kernel.size() == 2 ? "L2Pool2d" : "LpPool";
  if (kernel.size() == 1) return std::string(label());
  return fmt::format("Pool{}{}d", kind == Kind::kMax ? "Max" : "Avg", kernel.size());
}

}  // namespace npuc::ops
