// Comparisons, logical ops and Select, with broadcasting. They take a piece of each operand's row at a time, in the
// type that they work on: as it is stored, or converted or repeated into the scratch.
#include <algorithm>
#include <cstring>
#include <functional>

#include "core/ir/ops/elementwise.h"
#include "runtime/kernels/tuned/strided_loop.h"

namespace npuc::kernels::tuned {
namespace {

constexpr int64_t kPiece = 512;
constexpr int64_t kPieceBytes = kPiece * sizeof(int64_t);

using Pieces = std::array<const std::byte*, 3>;
using Loop = void (*)(const Pieces&, std::byte* result, int64_t count);

template <class T, class Test>
void compare(const Pieces& pieces, std::byte* result, int64_t count) {
  const auto* __restrict a = reinterpret_cast<const T*>(pieces[0]);
  const auto* __restrict b = reinterpret_cast<const T*>(pieces[1]);
  auto* __restrict truths = reinterpret_cast<uint8_t*>(result);
  for (int64_t i = 0; i < count; ++i) truths[i] = Test{}(a[i], b[i]) ? 1 : 0;
}

template <class T>
void select(const Pieces& pieces, std::byte* result, int64_t count) {
  const auto* __restrict condition = reinterpret_cast<const uint8_t*>(pieces[0]);
  const auto* __restrict a = reinterpret_cast<const T*>(pieces[1]);
  const auto* __restrict b = reinterpret_cast<const T*>(pieces[2]);
  auto* __restrict chosen = reinterpret_cast<T*>(result);
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = a[i];
    const T if_false = b[i];
    chosen[i] = condition[i] != 0 ? if_true : if_false;
  }
}

template <class T>
Loop comparison(ops::Binary::Kind kind) {
  using enum ops::Binary::Kind;
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (kind == kAnd) return compare<T, std::logical_and<>>;
    if (kind == kOr) return compare<T, std::logical_or<>>;
  }
  if (kind == kEqual) return compare<T, std::equal_to<>>;
  if (kind == kNotEqual || kind == kXor) return compare<T, std::not_equal_to<>>;
  if (kind == kGreater) return compare<T, std::greater<>>;
  if (kind == kGreaterEqual) return compare<T, std::greater_equal<>>;
  return kind == kLess ? compare<T, std::less<>> : compare<T, std::less_equal<>>;
}

// Calls visit(T{}) with the unsigned integer of that size.
template <class Visit>
auto with_size(int64_t bytes, Visit visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

struct Operand {
  int64_t bytes;  // Of an element, as the loop takes it.
  std::optional<Map> conversion;

  // Nothing if there is no such conversion.
  static std::optional<Operand> of(const TensorType& type, const TensorType& wanted) {
    if (type.encoding == wanted.encoding && (!type.encoding || has_plain_encoding(type)))
      return Operand{size_of(type.dtype)};
    const std::optional<Format> from = format_of(type);
    const std::optional<Format> to = format_of(wanted);
    if (!from || !to) return std::nullopt;
    return Operand{bytes_of(*to), Map{Map::Kind::kConvert, *from, *to}};
  }
};

std::vector<LoopAxis> axes_of(const Signature& types) {
  std::vector<LoopOperand> all;
  for (const Types* some : {&types.inputs, &types.outputs}) {
    for (const TensorType& type : *some) all.push_back({type.shape, size_of(type.dtype)});
  }
  return broadcast_axes(all);
}

class LogicKernel final : public Kernel {
 public:
  LogicKernel(const char* name, Loop loop, std::vector<Operand> operands, const Signature& types, const Host& host)
      : Kernel(fmt::format("{}_x{}_{}", name, 8 * operands.back().bytes, name_of(host))),
        isa_(*host.microkernels),
        function_(loop),
        operands_(std::move(operands)),
        loop_(axes_of(types), host) {
    tasks_ = loop_.tasks();
    scratch_bytes_ = std::ssize(operands_) * kPieceBytes;
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    loop_.for_each(task, [&](const LoopAxis::Offsets& offsets, Extent extent) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        for (int64_t first = 0; first < extent.length; first += kPiece) {
          const int64_t count = std::min(kPiece, extent.length - first);
          const auto offset = [&](size_t i) {
            return offsets[i] + row * loop_.rows().strides[i] + first * loop_.length().strides[i];
          };
          Pieces pieces{};
          for (size_t i = 0; i < operands_.size(); ++i)
            pieces[i] = piece(i, at.inputs[i] + offset(i), count, scratch + i * kPieceBytes);
          function_(pieces, at.outputs[0] + offset(operands_.size()), count);
        }
      }
    });
  }

 private:
  const std::byte* piece(size_t index, const std::byte* from, int64_t count, std::byte* own) const {
    const Operand& operand = operands_[index];
    const bool repeats = loop_.length().strides[index] == 0;
    if (operand.conversion) {
      isa_.map(*operand.conversion, {from, 0}, {own, 0}, {1, repeats ? 1 : count});
      from = own;
    }
    if (!repeats) return from;
    with_size(operand.bytes, [&]<class T>(T value) {
      std::memcpy(&value, from, sizeof(T));
      std::fill_n(reinterpret_cast<T*>(own), count, value);
    });
    return own;
  }

  const Microkernels& isa_;
  Loop function_;
  std::vector<Operand> operands_;
  StridedLoop loop_;
};

Loop comparison_of(ops::Binary::Kind kind, DataType dtype) {
  if (dtype == DataType::kFloat32) return comparison<float>(kind);
  if (dtype == DataType::kInt32) return comparison<int32_t>(kind);
  if (dtype == DataType::kInt64) return comparison<int64_t>(kind);
  return dtype == DataType::kBool || dtype == DataType::kUInt8 ? comparison<uint8_t>(kind) : nullptr;
}

}  // namespace

std::unique_ptr<Kernel> make_logic(const Request& request, const Host& host) {
  const Signature& types = request.signature;
  const auto* binary = request.op.get_if<ops::Binary>();
  const bool selects = request.op.is<ops::Select>();
  if (!selects && (binary == nullptr || (!binary->is_comparison() && !binary->is_logical()))) return nullptr;
  const TensorType wanted = selects ? types.outputs[0] : types.inputs[0].real();
  const Loop loop = selects ? with_size(size_of(wanted.dtype), []<class T>(T /*unused*/) -> Loop { return select<T>; })
                            : comparison_of(binary->kind, wanted.dtype);
  std::vector<Operand> operands;
  for (const TensorType& type : types.inputs) {
    const std::optional<Operand> operand = Operand::of(type, selects && operands.empty() ? type : wanted);
    if (loop == nullptr || !operand) return nullptr;
    operands.push_back(*operand);
  }
  return std::make_unique<LogicKernel>(selects ? "select" : "compare", loop, std::move(operands), types, host);
}

}  // namespace npuc::kernels::tuned
