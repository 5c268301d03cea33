// DFT, as products with constant matrices.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "core/ir/ops/weighted.h"
#include "frontend/importers/importers.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

// A matrix for more points than this would take over 16 MiB, so such a transform is split in two.
constexpr int64_t kLongestInOneProduct = 1024;

// Takes [rows, points, 1 or 2] to [rows, bins, parts]. Points past the input's are zero.
struct Transform {
  int64_t length;
  int64_t bins;
  int64_t parts;  // 1 keeps the real part only.
  bool is_inverse;

  // The root of unity to this power. It is exact at the quarter turns, so that a part that should be zero is zero.
  std::complex<double> root(int64_t power) const {
    const int64_t turn = power % length;
    const std::complex<double> value =
        std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length));
    const std::complex<double> snapped =
        4 * turn % length == 0 ? std::complex(std::round(value.real()), std::round(value.imag())) : value;
    return is_inverse ? snapped : std::conj(snapped);
  }
};

ValueId constant_like(Builder& b, ValueId x, const Shape& shape, const std::vector<double>& values) {
  if (b.dtype(x) == DataType::kFloat64) return b.constant(Tensor::of(shape, values));
  return b.constant(Tensor::of(shape, std::vector<float>(values.begin(), values.end())));
}

ValueId by_one_product(Builder& b, ValueId x, const Transform& transform) {
  const Shape shape = b.shape(x);
  const Shape matrix = {transform.bins * transform.parts, shape[1] * shape[2]};
  b.reserve({b.dtype(x), matrix});
  std::vector<double> weights;
  weights.reserve(element_count(matrix));
  for (int64_t bin = 0; bin < transform.bins; ++bin) {
    for (int64_t part = 0; part < transform.parts; ++part) {
      for (int64_t point = 0; point < shape[1]; ++point) {
        const std::complex<double> root = transform.root(bin * point);
        weights.push_back(part == 0 ? root.real() : root.imag());
        if (shape[2] == 2) weights.push_back(part == 0 ? -root.imag() : root.real());
      }
    }
  }
  const ValueId rows = b.reshape(x, {shape[0], matrix[1]});
  const ValueId product = b.add(ops::MatMul{.transpose_b = true}, {rows, constant_like(b, x, matrix, weights)});
  return b.reshape(product, {shape[0], transform.bins, transform.parts});
}

// Multiplies element (i, j) of [rows, I, J, 2] by the transform's root to the power i x j.
ValueId twiddled(Builder& b, ValueId x, const Transform& transform) {
  const Shape shape(b.shape(x).begin() + 1, b.shape(x).end());
  b.reserve({b.dtype(x), shape});
  std::vector<double> cosines;
  std::vector<double> sines;
  for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
    const std::complex<double> root = transform.root(index / shape[1] * (index % shape[1]));
    cosines.insert(cosines.end(), {root.real(), root.real()});
    sines.insert(sines.end(), {-root.imag(), root.imag()});
  }
  const ValueId swapped = b.concat({b.slice(x, 3, 1, 2), b.slice(x, 3, 0, 1)}, 3);
  const ValueId straight = b.binary(Kind::kMul, x, constant_like(b, x, shape, cosines));
  return b.binary(Kind::kAdd, straight, b.binary(Kind::kMul, swapped, constant_like(b, x, shape, sines)));
}

int64_t factor_nearest_root(int64_t length) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % factor != 0) --factor;
  return factor;
}

// A long transform is split by one Cooley-Tukey step: transforms down the columns, twiddles, and then along the rows.
ValueId transformed(Builder& b, ValueId x, const Transform& transform) {
  const int64_t first = factor_nearest_root(transform.length);
  if (transform.length <= kLongestInOneProduct || first == 1) return by_one_product(b, x, transform);
  const int64_t second = transform.length / first;
  const int64_t rows = b.shape(x)[0];
  const auto across = [&](ValueId grid) {
    const ValueId turned = b.transpose(grid, {0, 2, 1, 3});
    const Shape shape = b.shape(turned);
    const ValueId lines = b.reshape(turned, {rows * shape[1], shape[2], shape[3]});
    return b.reshape(transformed(b, lines, {shape[2], shape[2], 2, transform.is_inverse}),
                     {rows, shape[1], shape[2], 2});
  };
  const ValueId grid = b.reshape(b.resize_axis(x, 1, transform.length), {rows, first, second, b.shape(x)[2]});
  const ValueId all = b.transpose(across(twiddled(b, across(grid), transform)), {0, 2, 1, 3});
  return b.slice(b.slice(b.reshape(all, {rows, transform.length, 2}), 1, 0, transform.bins), 2, 0, transform.parts);
}

// In the inverse of a one-sided spectrum, every bin but the first and the middle also stands for its mirror image.
ValueId with_mirrored_bins(Builder& b, ValueId x, int64_t length) {
  const int64_t bins = b.shape(x)[1];
  std::vector<double> weights(bins);
  for (int64_t bin = 0; bin < bins; ++bin) weights[bin] = (2 * bin % length == 0 ? 1 : 2) / static_cast<double>(length);
  return b.binary(Kind::kMul, x, constant_like(b, x, {bins, 1}, weights));
}

Results import_dft(NodeView& node, Builder& b) {
  constexpr int64_t kLongest = 1 << 22;
  const int64_t rank = node.rank();
  require(rank >= 2 && (node.shape().back() == 1 || node.shape().back() == 2),
          "the last axis of its input needs size 1 or 2");
  require(is_float(b.dtype(node.input())), "its input must be a float");
  int64_t axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (node.has_input(2)) axis = node.constant_int(2, "axis");
  axis = normalized_axis(axis, rank);
  require(axis < rank - 1, "its last axis holds the real and imaginary parts, and cannot be transformed");
  const bool is_inverse = node.flag("inverse");
  const bool is_one_sided = node.flag("onesided");
  const bool gives_reals = is_inverse && is_one_sided;
  const int64_t points = node.shape()[axis];
  const int64_t own_length = gives_reals ? 2 * (points - 1) : points;
  const int64_t length = node.has_input(1) ? node.constant_int(1, "length") : own_length;
  require(points >= 1 && length >= 1 && length <= kLongest, "its length is {}, and must be from 1 to {}", length,
          kLongest);
  const int64_t half = length / 2 + 1;

  const Ints order = moving_axis(rank, axis, rank - 2);
  ValueId x = b.transpose(node.input(), order);
  Shape shape = b.shape(x);
  x = b.reshape(x, {element_count(std::span(shape).first(rank - 2)), points, shape.back()});
  x = b.slice(x, 1, 0, std::min(points, gives_reals ? half : length));
  if (is_inverse) x = gives_reals ? with_mirrored_bins(b, x, length) : b.scaled(x, 1 / static_cast<double>(length));
  const Transform transform{length, is_one_sided && !is_inverse ? half : length, gives_reals ? 1 : 2, is_inverse};
  shape[rank - 2] = transform.bins;
  shape[rank - 1] = transform.parts;
  return b.transpose(b.reshape(transformed(b, x, transform), shape), inverse(order));
}

}  // namespace

void add_fourier_importers(Importers& table) { table["DFT"] = import_dft; }

}  // namespace npuc::frontend
