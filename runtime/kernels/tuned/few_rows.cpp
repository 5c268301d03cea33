// A MatMul of a few quantized rows by a 16-bit activation. A task takes kFewRows rows of one matrix.
#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "runtime/kernels/tuned/prefetch.h"
#include "runtime/kernels/tuned/product_form.h"
#include "runtime/kernels/tuned/strided_loop.h"

namespace npuc::kernels::tuned {
namespace {

// With more, packing the second operand pays.
constexpr int64_t kMostRows = 3 * kFewRows;

class FewRowsKernel final : public Kernel {
 public:
  FewRowsKernel(const Signature& signature, const ProductTypes& types, const Format& b, const Host& host)
      : Kernel(kernel_name("matmul_rows", types.data, host)),
        gemm_(host.microkernels->gemms[static_cast<size_t>(Arithmetic::kWidePairs)]),
        a_(types.data),
        b_(b),
        epilogue_(types.epilogue),
        a_matrices_(broadcast_matrices(signature.inputs[0].shape, signature.outputs[0].shape)),
        b_matrices_(broadcast_matrices(signature.inputs[1].shape, signature.outputs[0].shape)),
        rows_{signature.outputs[0].shape.end()[-2], kFewRows},
        depth_(signature.inputs[0].shape.back()),
        columns_(signature.outputs[0].shape.back()),
        head_(kHeadBytes * host.microkernels->columns) {
    const int64_t width = host.microkernels->columns;
    std::fill_n(reinterpret_cast<float*>(head_.data() + kHeadMultipliers * width), width, types.multiplier[0]);
    for (int64_t row = 0; row < kFewRows; ++row) output_offsets_[row] = row * columns_ * bytes_of(epilogue_.product);
    tasks_ = std::ssize(a_matrices_) * rows_.tasks();
    scratch_bytes_ = 2 * kFewRows * round_up(depth_, 2) * size_of(DataType::kInt16);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t matrix = task / rows_.tasks();
    const int64_t first = rows_.begin(task % rows_.tasks());
    const int64_t count = rows_.count(task % rows_.tasks());
    auto* const planes = reinterpret_cast<int16_t*>(scratch);
    FewRows few{.matrix = {at.inputs[1] + b_matrices_[matrix] * depth_ * columns_ * 2, columns_ * 2},
                .flip = b_.flip,
                .depth = depth_,
                .planes = planes,
                .plane_length = round_up(depth_, 2)};
    if (first == 0) prefetch(few.matrix.data, depth_ * few.matrix.stride);
    std::fill_n(scratch, scratch_bytes_, std::byte{0});
    for (int64_t row = 0; row < count; ++row) {
      const std::byte* from = at.inputs[0] + (a_matrices_[matrix] * rows_.items + first + row) * depth_ * bytes_of(a_);
      int16_t* const high = planes + 2 * row * few.plane_length;
      const int64_t sum = a_.width == Width::kByte ? split<uint8_t>(from, high, high + few.plane_length)
                                                   : split<uint16_t>(from, high, high + few.plane_length);
      few.biases[row] = static_cast<double>(sum * (-INT16_MIN - b_.zero));
    }
    gemm_.few_rows({.output = at.outputs[0] + (matrix * rows_.items + first) * columns_ * bytes_of(epilogue_.product),
                    .output_offsets = output_offsets_.data(),
                    .rows = count,
                    .columns = columns_,
                    .heads = head_.data(),
                    .epilogue = &epilogue_},
                   few);
  }

 private:
  // Gives the row's centered sum.
  template <class Stored>
  int64_t split(const std::byte* row, int16_t* __restrict high, int16_t* __restrict low) const {
    int64_t sum = 0;
    for (int64_t k = 0; k < depth_; ++k) {
      const int32_t centered = (reinterpret_cast<const Stored*>(row)[k] ^ a_.flip) - a_.zero;
      high[k] = static_cast<int16_t>(centered >> 8);
      low[k] = static_cast<int16_t>(centered & 255);
      sum += centered;
    }
    return sum;
  }

  const GemmKernel& gemm_;
  Format a_;
  Format b_;
  Epilogue epilogue_;
  Ints a_matrices_;
  Ints b_matrices_;
  Split rows_;
  int64_t depth_;
  int64_t columns_;
  MutableBuffer head_;  // Of every panel.
  std::array<int64_t, kFewRows> output_offsets_{};
};

}  // namespace

std::unique_ptr<Kernel> make_few_rows(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::MatMul>();
  if (op == nullptr || op->transpose_a || op->transpose_b || request.signature.outputs[0].shape.end()[-2] > kMostRows)
    return nullptr;
  const std::optional<ProductTypes> types = ProductTypes::of(request);
  const std::optional<Format> b = format_of(request.signature.inputs[1]);
  if (!types || types->is_float() || !b || b->width != Width::kShort) return nullptr;
  return std::make_unique<FewRowsKernel>(request.signature, *types, *b, host);
}

}  // namespace npuc::kernels::tuned
