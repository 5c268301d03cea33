#include "runtime/kernels/reference/products.h"

#include <algorithm>
#include <numeric>

#include "core/ir/ops/weighted.h"
#include "runtime/kernels/reference/gemm.h"
#include "runtime/kernels/reference/sliding.h"
#include "runtime/kernels/reference/strided.h"

namespace npuc::kernels::reference {
namespace {

// A convolution multiplies about this many elements at a time, so that they stay in the cache.
constexpr int64_t kBlockElements = int64_t{1} << 17;
constexpr int64_t kLeastBlockRows = 64;

template <class T>
struct Operands {
  const Call& call;
  const T* data;
  const T* weight;
  T* sums;

  const Shape& data_shape() const { return call.input(0).shape(); }
  const Shape& weight_shape() const { return call.input(1).shape(); }
  const Shape& result_shape() const { return call.output().shape(); }
};

template <class T>
void add_scaled(const T* values, T factor, int64_t count, T* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += values[i] * factor;
}

template <class T>
void add_products(const T* a, const T* b, int64_t count, T* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

// In the fixed order, each sum takes its terms from first to last.
template <class T>
void multiply_matrices(const Gemm<T>& gemm, bool fixed_order) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!fixed_order) {
      gemm_in_any_order(gemm);
      return;
    }
  }
  for (int64_t row = 0; row < gemm.rows; ++row) {
    const T* a = gemm.a + row * gemm.a_stride;
    T* c = gemm.c + row * gemm.c_stride;
    if (gemm.b_transposed) {
      for (int64_t i = 0; i < gemm.columns; ++i)
        c[i] = std::inner_product(a, a + gemm.depth, gemm.b + i * gemm.b_stride, T{0});
      continue;
    }
    std::fill_n(c, gemm.columns, T{0});
    for (int64_t i = 0; i < gemm.depth; ++i) add_scaled(gemm.b + i * gemm.b_stride, a[i], gemm.columns, c);
  }
}

template <class T>
void depthwise(const Sliding& sliding, bool transposed, const Operands<T>& operands) {
  const int64_t channels = operands.data_shape().back();
  std::vector<Sliding::Tap> taps;
  for (int64_t position = 0; position < sliding.positions(); ++position) {
    sliding.taps_at(position, taps);
    for (const auto [index, pixel] : taps) {
      add_products(operands.data + (transposed ? position : pixel) * channels, operands.weight + index * channels,
                   channels, operands.sums + (transposed ? pixel : position) * channels);
    }
  }
}

// Lays the windows of some positions out as rows, and multiplies those by the weight.
template <class T>
void convolve(const ops::Conv& op, const Operands<T>& operands) {
  const Sliding sliding(op.window, ops::kernel_size(operands.weight_shape(), true), operands.data_shape(),
                        operands.result_shape());
  const int64_t inputs = operands.data_shape().back();
  const int64_t outputs = operands.result_shape().back();
  if (op.groups == inputs && op.groups == outputs) {
    depthwise(sliding, false, operands);
    return;
  }
  const int64_t group_inputs = inputs / op.groups;
  const int64_t group_outputs = outputs / op.groups;
  const int64_t depth = sliding.kernel_size() * group_inputs;
  const int64_t block = std::max(kLeastBlockRows, kBlockElements / (depth * op.groups));
  std::vector<Sliding::Tap> taps;
  std::vector<T> windows;  // [rows, groups, depth]
  for (int64_t first = 0; first < sliding.positions(); first += block) {
    const int64_t rows = std::min(block, sliding.positions() - first);
    windows.assign(rows * op.groups * depth, 0);
    for (int64_t row = 0; row < rows; ++row) {
      sliding.taps_at(first + row, taps);
      for (const auto [index, pixel] : taps) {
        for (int64_t group = 0; group < op.groups; ++group) {
          std::copy_n(operands.data + pixel * inputs + group * group_inputs, group_inputs,
                      &windows[(row * op.groups + group) * depth + index * group_inputs]);
        }
      }
    }
    for (int64_t group = 0; group < op.groups; ++group) {
      multiply_matrices<T>({rows, group_outputs, depth, &windows[group * depth], op.groups * depth,
                            operands.weight + group * group_outputs, outputs,
                            operands.sums + first * outputs + group * group_outputs, outputs},
                           operands.call.fixed_order);
    }
  }
}

// Multiplies some input pixels by every tap, and adds each product where it lands.
template <class T>
void convolve_transposed(const ops::ConvTranspose& op, const Operands<T>& operands) {
  const Sliding sliding(op.window, ops::kernel_size(operands.weight_shape(), true), operands.result_shape(),
                        operands.data_shape());
  const int64_t inputs = operands.data_shape().back();
  const int64_t outputs = operands.result_shape().back();
  if (op.groups == inputs && op.groups == outputs) {
    depthwise(sliding, true, operands);
    return;
  }
  const int64_t group_inputs = inputs / op.groups;
  const int64_t group_outputs = outputs / op.groups;
  const int64_t width = sliding.kernel_size() * outputs;
  const int64_t block = std::min(sliding.positions(), std::max(kLeastBlockRows, kBlockElements / width));
  std::vector<Sliding::Tap> taps;
  std::vector<T> products(block * width);  // [rows, taps, outputs]
  for (int64_t first = 0; first < sliding.positions(); first += block) {
    const int64_t rows = std::min(block, sliding.positions() - first);
    for (int64_t tap = 0; tap < sliding.kernel_size(); ++tap) {
      for (int64_t group = 0; group < op.groups; ++group) {
        multiply_matrices<T>({rows, group_outputs, group_inputs, operands.data + first * inputs + group * group_inputs,
                              inputs, operands.weight + (tap * inputs + group * group_inputs) * group_outputs,
                              group_outputs, &products[tap * outputs + group * group_outputs], width},
                             operands.call.fixed_order);
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      sliding.taps_at(first + row, taps);
      for (const auto [index, pixel] : taps) {
        add_scaled(&products[row * width + index * outputs], T{1}, outputs, operands.sums + pixel * outputs);
      }
    }
  }
}

template <class T>
void connect_fully(const Operands<T>& operands) {
  const int64_t outputs = operands.weight_shape()[0];
  const int64_t depth = operands.weight_shape()[1];
  multiply_matrices<T>({element_count(operands.result_shape()) / outputs, outputs, depth, operands.data, depth,
                        operands.weight, depth, operands.sums, outputs, true},
                       operands.call.fixed_order);
}

template <class T>
void multiply_matrices(const ops::MatMul& op, const Operands<T>& operands) {
  const Shape& shape = operands.result_shape();
  const int64_t rows = shape.end()[-2];
  const int64_t columns = shape.back();
  const int64_t depth = operands.data_shape().end()[op.transpose_a ? -2 : -1];
  const Ints a_strides = broadcast_strides(operands.data_shape(), std::ssize(shape));
  const Ints b_strides = broadcast_strides(operands.weight_shape(), std::ssize(shape));
  std::vector<T> transposed(op.transpose_a ? rows * depth : 0);
  T* c = operands.sums;
  Ints batch(shape.size() - 2, 0);
  do {
    const T* a = operands.data + std::inner_product(batch.begin(), batch.end(), a_strides.begin(), int64_t{0});
    const T* b = operands.weight + std::inner_product(batch.begin(), batch.end(), b_strides.begin(), int64_t{0});
    if (op.transpose_a) copy_strided(a, {1, rows}, {rows, depth}, sizeof(T), transposed.data());
    multiply_matrices<T>({rows, columns, depth, op.transpose_a ? transposed.data() : a, depth, b,
                          operands.weight_shape().back(), c, columns, op.transpose_b},
                         operands.call.fixed_order);
    c += rows * columns;
  } while (next_position(batch, shape));
}

}  // namespace

template <class T>
void sum_products(const Op& op, const Call& call, const T* data, const T* weight, T* sums) {
  if (call.input().type->elements() == 0) return;
  const Operands<T> operands{call, data, weight, sums};
  if (const auto* conv = op.get_if<ops::Conv>()) {
    convolve(*conv, operands);
  } else if (const auto* transposed = op.get_if<ops::ConvTranspose>()) {
    convolve_transposed(*transposed, operands);
  } else if (const auto* product = op.get_if<ops::MatMul>()) {
    multiply_matrices(*product, operands);
  } else {
    connect_fully(operands);
  }
}

template void sum_products(const Op&, const Call&, const float*, const float*, float*);
template void sum_products(const Op&, const Call&, const double*, const double*, double*);
template void sum_products(const Op&, const Call&, const uint64_t*, const uint64_t*, uint64_t*);

}  // namespace npuc::kernels::reference
