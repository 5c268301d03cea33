// Ops that only move elements, and requantize them on the way if the encodings differ.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/ir/ops/movement.h"
#include "runtime/kernels/tuned/moves.h"
#include "runtime/kernels/tuned/strided_loop.h"

namespace npuc::kernels::tuned {
namespace {

constexpr size_t kFrom = 0;
constexpr size_t kTo = 1;

struct Part {
  enum class Way : uint8_t { kCopy, kConvert, kTranspose, kOneByOne };

  Way way;
  std::optional<size_t> input;
  LoopAxis::Offsets start;
  StridedLoop loop;
  Map conversion;
  int64_t first_task = 0;
};

std::optional<Part> plan(const Move& move, const Signature& signature, const Host& host) {
  const TensorType& result = signature.outputs[0];
  const TensorType& source = move.input ? signature.inputs[*move.input] : result;
  const int64_t from_size = size_of(source.dtype);
  const int64_t to_size = size_of(result.dtype);
  std::vector<LoopAxis> axes(move.shape.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {move.shape[axis], {move.from_strides[axis] * from_size, move.to_strides[axis] * to_size}};
  }
  axes = merged(axes);
  const auto part = [&](Part::Way way, const Map& conversion = {}) {
    return Part{way, move.input, {move.from * from_size, move.to * to_size}, {axes, host}, conversion};
  };

  const LoopAxis inner = axes.back();
  const bool in_rows = inner.size == 1 || inner.strides == LoopAxis::Offsets{from_size, to_size};
  if (source.encoding != result.encoding || (result.encoding && !has_plain_encoding(result))) {
    const std::optional<Format> from = format_of(source);
    const std::optional<Format> to = format_of(result);
    if (!from || !to || !in_rows) return std::nullopt;
    return part(Part::Way::kConvert, {Map::Kind::kConvert, *from, *to});
  }
  if (in_rows) return part(Part::Way::kCopy);
  const auto has_rows = [&](size_t side) {
    return std::ranges::any_of(axes, [&](const LoopAxis& axis) { return axis.strides[side] == to_size; });
  };
  if (to_size > 4 || !has_rows(kFrom) || !has_rows(kTo) || inner.strides[kFrom] == 0) return part(Part::Way::kOneByOne);

  // The source's rows run along one axis and the target's along another.
  const auto take = [&](size_t side) {
    const auto found = std::ranges::find(axes, to_size, [&](const LoopAxis& axis) { return axis.strides[side]; });
    if (found == axes.end()) return LoopAxis{};
    const LoopAxis axis = *found;
    axes.erase(found);
    return axis;
  };
  const LoopAxis along_target = take(kTo);
  const LoopAxis along_source = take(kFrom);
  axes.insert(axes.end(), {along_target, along_source});
  return part(Part::Way::kTranspose);
}

template <class T>
void one_by_one(const std::byte* from, std::byte* to, const LoopAxis::Offsets& strides, int64_t count) {
  if (strides == LoopAxis::Offsets{0, sizeof(T)}) {
    std::fill_n(reinterpret_cast<T*>(to), count, *reinterpret_cast<const T*>(from));
    return;
  }
  const int64_t from_stride = strides[kFrom];
  const int64_t to_stride = strides[kTo];
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(T));
}

class CopyKernel final : public Kernel {
 public:
  CopyKernel(std::vector<Part> parts, Tensor pad_value, const Host& host)
      : Kernel(fmt::format("copy_x{}_{}", 8 * size_of(pad_value.type.dtype), name_of(host))),
        isa_(*host.microkernels),
        parts_(std::move(parts)),
        size_(size_of(pad_value.type.dtype)),
        pad_value_(std::move(pad_value.data)) {
    tasks_ = 0;
    for (Part& part : parts_) part.first_task = std::exchange(tasks_, tasks_ + part.loop.tasks());
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    const Part& part = std::ranges::upper_bound(parts_, task, {}, &Part::first_task)[-1];
    const std::byte* input = (part.input ? at.inputs[*part.input] : pad_value_.data()) + part.start[kFrom];
    std::byte* output = at.outputs[0] + part.start[kTo];
    const int64_t from_stride = part.loop.rows().strides[kFrom];
    const int64_t to_stride = (part.way == Part::Way::kTranspose ? part.loop.length() : part.loop.rows()).strides[kTo];
    part.loop.for_each(task - part.first_task, [&](const LoopAxis::Offsets& offsets, Extent extent) {
      move(part, {input + offsets[kFrom], from_stride}, {output + offsets[kTo], to_stride}, extent);
    });
  }

 private:
  void move(const Part& part, Source from, Target to, Extent extent) const {
    if (part.way == Part::Way::kConvert) return isa_.map(part.conversion, from, to, extent);
    if (part.way == Part::Way::kTranspose) return isa_.transpose(size_, from, to, extent);
    if (part.way == Part::Way::kCopy) return isa_.copy(from, to, {extent.rows, extent.length * size_});
    static constexpr std::array kBySize = {one_by_one<uint8_t>, one_by_one<uint16_t>, one_by_one<uint32_t>,
                                           one_by_one<uint64_t>};
    for (int64_t row = 0; row < extent.rows; ++row) {
      kBySize[std::countr_zero<uint64_t>(size_)](from.data + row * from.stride, to.data + row * to.stride,
                                                 part.loop.length().strides, extent.length);
    }
  }

  const Microkernels& isa_;
  std::vector<Part> parts_;
  int64_t size_;
  Buffer pad_value_;
};

}  // namespace

std::unique_ptr<Kernel> make_copy(const Request& request, const Host& host) {
  std::vector<Part> parts;
  for (const Move& move : moves_of(request.op, request.signature)) {
    std::optional<Part> part = plan(move, request.signature, host);
    if (!part) return nullptr;
    parts.push_back(std::move(*part));
  }
  if (parts.empty()) return nullptr;
  const TensorType& result = request.signature.outputs[0];
  const auto* pad = request.op.get_if<ops::Pad>();
  const float value = pad != nullptr ? pad->value : 0;
  return std::make_unique<CopyKernel>(std::move(parts),
                                      Tensor::from_floats({result.dtype, {}, result.encoding}, {&value, 1}), host);
}

}  // namespace npuc::kernels::tuned
