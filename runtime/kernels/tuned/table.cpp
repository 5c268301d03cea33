#include "runtime/kernels/tuned/table.h"

#include <algorithm>
#include <numeric>

#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels {
namespace {

class TableKernel final : public Kernel {
 public:
  TableKernel(const Tensor& table, size_t input, int64_t count, const Host& host)
      : Kernel(fmt::format("table_q{}_{}", 8 * size_of(table.type.dtype), name_of(host))),
        isa_(*host.microkernels),
        table_(table.data.size() + kTableSlack),
        lookup_{table_.data(), table.type.elements() == 256 ? 1 : 2, size_of(table.type.dtype)},
        input_(input),
        split_(tuned::Split::of(count, 1, host)) {
    std::ranges::copy(table.data.bytes(), table_.data());
    tasks_ = split_.tasks();
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    const int64_t first = split_.begin(task);
    isa_.lookup(lookup_, at.inputs[input_] + first * lookup_.index_bytes, at.outputs[0] + first * lookup_.value_bytes,
                split_.count(task));
  }

 private:
  const Microkernels& isa_;
  MutableBuffer table_;
  Lookup lookup_;
  size_t input_;
  tuned::Split split_;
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
    // Before its shape changes, since the encoding may name an axis.
    if (operand.type.elements() == 1 && operand.type.encoding) operand = Tensor::of({1}, operand.to_floats());
    operand.type.shape = {operand.type.elements()};
    if (operand.type.elements() > 1) table.shape = operand.type.shape;
  }
  return evaluate(op, operands, {&table, 1})[0];
}

std::unique_ptr<Kernel> table_kernel(const Tensor& table, size_t input, int64_t count, const Host& host) {
  return std::make_unique<TableKernel>(table, input, count, host);
}

}  // namespace npuc::kernels
