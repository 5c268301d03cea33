#include "kernels/tuned/table.h"

#include <cstring>
#include <numeric>

#include "ir/ops/conversion.h"
#include "ir/ops/elementwise.h"
#include "kernels/evaluate.h"

namespace npuc::kernels {
namespace {

class TableKernel final : public Kernel {
 public:
  TableKernel(Tensor table, size_t input, int64_t count)
      : Kernel("table"), table_(std::move(table)), input_(input), count_(count) {}

  void run(const Addresses& at, int64_t /*task*/, std::byte* /*scratch*/) const override {
    const int64_t from = table_.type.elements() == 256 ? 1 : 2;
    const int64_t to = size_of(table_.type.dtype);
    for (int64_t i = 0; i < count_; ++i) {
      uint16_t index = 0;
      std::memcpy(&index, at.inputs[input_] + i * from, from);
      std::memcpy(at.outputs[0] + i * to, table_.data.data() + index * to, to);
    }
  }

 private:
  Tensor table_;
  size_t input_;
  int64_t count_;
};

template <class T>
Buffer counting(size_t count) {
  MutableBuffer values(count * sizeof(T));
  std::iota(values.as<T>().begin(), values.as<T>().end(), T{0});
  return std::move(values).freeze();
}

}  // namespace

bool can_index_table(const TensorType& type) {
  return type.encoding && type.encoding->is_per_tensor() && size_of(type.dtype) <= 2;
}

bool can_be_tabulated(const Op& op, const TensorType& result) {
  return can_index_table(result) &&
         (op.is<ops::Unary>() || op.is<ops::Binary>() || op.is<ops::Clamp>() || op.is<ops::Convert>());
}

Tensor every_stored_value(const TensorType& type) {
  const int64_t count = int64_t{1} << (8 * size_of(type.dtype));
  return {{type.dtype, {count}, type.encoding}, count == 256 ? counting<uint8_t>(count) : counting<uint16_t>(count)};
}

Tensor tabulate(const Op& op, std::vector<Tensor> operands, const TensorType& result) {
  TensorType table{result.dtype, {1}, result.encoding};
  for (Tensor& operand : operands) {
    operand.type.shape = {operand.type.elements()};
    if (operand.type.elements() > 1) {
      table.shape = operand.type.shape;
    } else if (operand.type.encoding) {
      operand = Tensor::of({1}, operand.to_floats());
    }
  }
  return evaluate(op, operands, {&table, 1})[0];
}

std::unique_ptr<Kernel> table_kernel(const Tensor& table, size_t input, int64_t count, const Host& /*host*/) {
  return std::make_unique<TableKernel>(table, input, count);
}

}  // namespace npuc::kernels
