#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/data_type.h"
#include "core/ir/shape.h"

namespace npuc {

// LPBQ: each block's scale is a small integer times the scale of its output channel.
struct BlockExpansion {
  int64_t channel_axis = 0;
  std::vector<float> channel_scale;
  std::vector<uint8_t> multiplier;  // One for each block.

  bool operator==(const BlockExpansion&) const = default;
};

// How stored integers stand for real numbers: real = (stored - zero_point) * scale, with ONNX's sign.
//   per tensor  no axis; one scale
//   per axis    one scale for each index along `axis`
//   per block   the scales are a row-major tensor of the same rank, `block_size` times shorter along `axis`
struct Encoding {
  DataType dtype = DataType::kUInt8;  // 8 or 16 bits of either sign, or int32
  int bits = 8;                       // May be fewer than dtype has: 4 or 2, held unpacked, one value a byte.
  std::vector<float> scale;
  std::vector<int32_t> zero_point;  // As many as scales.
  std::optional<int64_t> axis;
  int64_t block_size = 0;
  std::optional<BlockExpansion> expansion;  // Set for LPBQ. `scale` still holds each block's full scale.

  static Encoding per_tensor(DataType dtype, float scale, int32_t zero_point);
  static Encoding per_axis(DataType dtype, std::vector<float> scale, int64_t axis);  // With zero points of 0.

  bool is_per_tensor() const { return !axis; }
  bool is_per_axis() const { return axis && block_size == 0; }
  bool is_per_block() const { return block_size > 0; }

  // The range of stored values.
  int64_t min() const;
  int64_t max() const;

  // Every zero point is in the middle of the range: 0, 128 or 32768.
  bool is_symmetric() const;

  // Whether quantizing a dequantized value gives it back, and keeps order: the scales are positive and ordinary.
  bool round_trips() const;

  // Whether an op that only moves elements can keep this encoding, and change no value.
  bool is_movable() const { return is_per_tensor() && round_trips(); }

  // ONNX's QuantizeLinear and DequantizeLinear with the scale of that index. NaN is stored as the least value.
  int32_t quantize(float real, size_t index = 0) const;
  float dequantize(int32_t stored, size_t index = 0) const;

  // The shape of the scales of a tensor of this shape, at its rank, with 1 where they do not vary.
  Shape scale_shape(const Shape& shape) const;

  // The index of the scale that the element at this row-major offset uses.
  size_t scale_index(const Shape& shape, int64_t offset) const;

  // Fails unless the fields agree with each other and with the shape. Any float is accepted as a scale.
  void check(const Shape& shape) const;

  // Scales are compared as bits, so that an encoding always equals itself.
  bool operator==(const Encoding& other) const;
};

// The encoding of the same elements after a Transpose of a tensor of this shape.
Encoding transposed(const Encoding& encoding, const Shape& shape, const Ints& permutation);

// The same after a Reshape, unless that splits or merges the axis along which the scales vary.
std::optional<Encoding> reshaped(const Encoding& encoding, const Shape& from, const Shape& to);

// "scale 0.02, zero point 128", or "64 scales on axis 0"
std::string to_string(const Encoding& encoding);

}  // namespace npuc
