#include "core/ir/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/support/checked.h"

namespace npuc {
namespace {

template <class T>
std::vector<T> transposed_values(const std::vector<T>& values, const Shape& shape, const Ints& permutation) {
  const Shape result_shape = permuted(shape, permutation);
  const Ints source_strides = permuted(strides_of(shape), permutation);
  std::vector<T> result(values.size());
  for (int64_t offset = 0; offset < std::ssize(result); ++offset) {
    int64_t rest = offset;
    int64_t source = 0;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      source += rest % result_shape[axis] * source_strides[axis];
      rest /= result_shape[axis];
    }
    result[offset] = values[source];
  }
  return result;
}

// The axis of `to` that has the size of this axis of `from`, with as many elements before it.
std::optional<int64_t> surviving_axis(const Shape& from, int64_t axis, const Shape& to) {
  const int64_t before = element_count(std::span(from).first(axis));
  int64_t count = 1;
  for (int64_t candidate = 0; candidate < std::ssize(to); count *= to[candidate++]) {
    if (count == before && to[candidate] == from[axis]) return candidate;
  }
  return std::nullopt;
}

void check_expansion(const Encoding& encoding, const BlockExpansion& expansion, const Shape& shape) {
  require(encoding.is_per_block() && expansion.channel_axis >= 0 && expansion.channel_axis < std::ssize(shape) &&
              expansion.channel_axis != encoding.axis &&
              std::ssize(expansion.channel_scale) == shape[expansion.channel_axis] &&
              expansion.multiplier.size() == encoding.scale.size(),
          "the channel scales and block multipliers of an encoding do not fit its tensor");
  const int64_t stride = strides_of(encoding.scale_shape(shape))[expansion.channel_axis];
  for (int64_t block = 0; block < std::ssize(encoding.scale); ++block) {
    const float channel_scale = expansion.channel_scale[block / stride % shape[expansion.channel_axis]];
    require(encoding.scale[block] == channel_scale * static_cast<float>(expansion.multiplier[block]),
            "the scale of block {} is not its multiplier times its channel's scale", block);
  }
}

}  // namespace

Encoding Encoding::per_tensor(DataType dtype, float scale, int32_t zero_point) {
  return {.dtype = dtype, .bits = static_cast<int>(8 * size_of(dtype)), .scale = {scale}, .zero_point = {zero_point}};
}

Encoding Encoding::per_axis(DataType dtype, std::vector<float> scale, int64_t axis) {
  Encoding encoding = per_tensor(dtype, 1, 0);
  encoding.zero_point.assign(scale.size(), 0);
  encoding.scale = std::move(scale);
  encoding.axis = axis;
  return encoding;
}

int64_t Encoding::min() const { return is_signed_integer(dtype) ? -(int64_t{1} << (bits - 1)) : 0; }

int64_t Encoding::max() const { return min() + (int64_t{1} << bits) - 1; }

bool Encoding::is_symmetric() const {
  const int64_t middle = (min() + max() + 1) / 2;
  return std::all_of(zero_point.begin(), zero_point.end(), [&](int32_t zero) { return zero == middle; });
}

bool Encoding::round_trips() const {
  const auto ordinary = [](float step) { return step > 0 && std::isnormal(step) && std::isfinite(step * 65536); };
  return bits <= 16 && std::all_of(scale.begin(), scale.end(), ordinary);
}

int32_t Encoding::quantize(float real, size_t index) const {
  const double stored = static_cast<double>(std::nearbyint(real / scale[index])) + zero_point[index];
  if (std::isnan(stored)) return static_cast<int32_t>(min());
  return static_cast<int32_t>(std::clamp(stored, static_cast<double>(min()), static_cast<double>(max())));
}

float Encoding::dequantize(int32_t stored, size_t index) const {
  return static_cast<float>(int64_t{stored} - zero_point[index]) * scale[index];
}

Shape Encoding::scale_shape(const Shape& shape) const {
  Shape result = is_per_block() ? shape : Shape(shape.size(), 1);
  if (axis) result[*axis] = is_per_block() ? ceil_div(shape[*axis], block_size) : shape[*axis];
  return result;
}

size_t Encoding::scale_index(const Shape& shape, int64_t offset) const {
  if (!axis) return 0;
  const int64_t inner = element_count(std::span(shape).subspan(*axis + 1));
  const int64_t position = offset / inner % shape[*axis];
  if (!is_per_block()) return position;
  const int64_t outer = offset / inner / shape[*axis];
  return (outer * ceil_div(shape[*axis], block_size) + position / block_size) * inner + offset % inner;
}

void Encoding::check(const Shape& shape) const {
  require(is_integer(dtype) && (size_of(dtype) <= 2 || dtype == DataType::kInt32), "{} cannot hold quantized values",
          name_of(dtype));
  require(bits >= 2 && bits <= 8 * size_of(dtype), "{} cannot hold {}-bit values", name_of(dtype), bits);
  require(!axis || (*axis >= 0 && *axis < std::ssize(shape)), "the axis of an encoding is outside rank {}",
          shape.size());
  require(block_size == 0 || (block_size > 0 && axis), "an encoding has a block size of {} and needs an axis",
          block_size);
  const int64_t count = element_count(scale_shape(shape));
  if (std::ssize(scale) != count || std::ssize(zero_point) != count) {
    fail("{} scales and {} zero points were given where a tensor of shape {} needs {}", scale.size(), zero_point.size(),
         to_string(shape), count);
  }
  const int64_t least = min();
  const int64_t most = max();
  for (const int32_t zero : zero_point) {
    require(zero >= least && zero <= most, "the zero point {} is outside {}..{}", zero, least, most);
  }
  if (expansion) check_expansion(*this, *expansion, shape);
}

bool Encoding::operator==(const Encoding& other) const {
  const auto same_bits = [](float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); };
  return dtype == other.dtype && bits == other.bits && axis == other.axis && block_size == other.block_size &&
         zero_point == other.zero_point && expansion == other.expansion &&
         std::equal(scale.begin(), scale.end(), other.scale.begin(), other.scale.end(), same_bits);
}

Encoding transposed(const Encoding& encoding, const Shape& shape, const Ints& permutation) {
  Encoding result = encoding;
  if (!encoding.axis) return result;
  const Ints destination = inverse(permutation);
  result.axis = destination[*encoding.axis];
  if (!encoding.is_per_block()) return result;

  const Shape blocks = encoding.scale_shape(shape);
  result.scale = transposed_values(encoding.scale, blocks, permutation);
  result.zero_point = transposed_values(encoding.zero_point, blocks, permutation);
  if (result.expansion) {
    result.expansion->channel_axis = destination[result.expansion->channel_axis];
    result.expansion->multiplier = transposed_values(result.expansion->multiplier, blocks, permutation);
  }
  return result;
}

std::optional<Encoding> reshaped(const Encoding& encoding, const Shape& from, const Shape& to) {
  Encoding result = encoding;
  if (!encoding.axis) return result;
  result.axis = surviving_axis(from, *encoding.axis, to);
  if (!result.axis) {
    if (result.scale.size() != 1 || result.is_per_block()) return std::nullopt;
    return result;
  }
  if (result.expansion) {
    const std::optional<int64_t> channel_axis = surviving_axis(from, result.expansion->channel_axis, to);
    if (!channel_axis || channel_axis == result.axis) return std::nullopt;
    result.expansion->channel_axis = *channel_axis;
  }
  return result;
}

std::string to_string(const Encoding& encoding) {
  const std::string width = encoding.bits < 8 * size_of(encoding.dtype) ? fmt::format("{} bits, ", encoding.bits) : "";
  if (!encoding.axis) return fmt::format("{}scale {}, zero point {}", width, encoding.scale[0], encoding.zero_point[0]);
  const std::string blocks = encoding.is_per_block() ? fmt::format(" in blocks of {}", encoding.block_size) : "";
  return fmt::format("{}{} scales on axis {}{}{}", width, encoding.scale.size(), *encoding.axis, blocks,
                     encoding.expansion ? ", LPBQ" : "");
}

}  // namespace npuc
