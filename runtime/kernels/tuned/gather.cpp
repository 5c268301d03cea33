// Gather. It reads, and if need be requantizes, only what it picks: an embedding table may be most of a model.
#include <bit>
#include <cstring>

#include "core/ir/ops/indexing.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

// One task, since it fails on an index that is out of range.
class GatherKernel final : public Kernel {
 public:
  GatherKernel(const ops::Gather& op, const Signature& types, const std::optional<Format>& converted, const Host& host)
      : Kernel(fmt::format("gather_x{}_{}", 8 * size_of(types.outputs[0].dtype), name_of(host))),
        isa_(*host.microkernels),
        data_(types.inputs[0]),
        around_(reference::AroundAxis::of(data_.shape, op.axis)),
        count_(types.inputs[1].elements()),
        has_long_indices_(types.inputs[1].dtype == DataType::kInt64),
        converted_(converted),
        plain_(format_of(data_)) {
    scratch_bytes_ =
        count_ * size_of(DataType::kInt64) + (converted && !plain_ ? around_.inner * size_of(DataType::kFloat32) : 0);
  }

  void run(const Addresses& at, int64_t /*task*/, std::byte* scratch) const override {
    auto* const picks = reinterpret_cast<int64_t*>(scratch);
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t index = has_long_indices_ ? reinterpret_cast<const int64_t*>(at.inputs[1])[i]
                                              : reinterpret_cast<const int32_t*>(at.inputs[1])[i];
      if (index < -around_.length || index >= around_.length)
        fail("the index {} is out of range for an axis of size {}", index, around_.length);
      picks[i] = index < 0 ? index + around_.length : index;
    }
    if (converted_) return convert(at, picks, reinterpret_cast<float*>(picks + count_));
    const int64_t bytes = around_.inner * size_of(data_.dtype);
    const auto copy = [&](auto size) {
      std::byte* to = at.outputs[0];
      for (int64_t block = 0; block < around_.outer; ++block) {
        const std::byte* from = at.inputs[0] + block * around_.length * size;
        for (int64_t i = 0; i < count_; ++i, to += size) std::memcpy(to, from + picks[i] * size, size);
      }
    };
    if (bytes == 1) return copy(std::integral_constant<int64_t, 1>{});
    if (bytes == 2) return copy(std::integral_constant<int64_t, 2>{});
    bytes == 4 ? copy(std::integral_constant<int64_t, 4>{}) : copy(bytes);
  }

 private:
  void convert(const Addresses& at, const int64_t* picks, float* reals) const {
    const Map map{Map::Kind::kConvert, plain_.value_or(Format{}), converted_.value_or(Format{})};
    std::byte* to = at.outputs[0];
    for (int64_t block = 0; block < around_.outer; ++block) {
      for (int64_t i = 0; i < count_; ++i, to += around_.inner * bytes_of(map.output)) {
        const int64_t first = (block * around_.length + picks[i]) * around_.inner;
        if (!plain_) dequantize(at.inputs[0], first, reals);
        const std::byte* from =
            plain_ ? at.inputs[0] + first * size_of(data_.dtype) : reinterpret_cast<std::byte*>(reals);
        isa_.map(map, {from, 0}, {to, 0}, {1, around_.inner});
      }
    }
  }

  // Under scales that vary.
  void dequantize(const std::byte* data, int64_t first, float* reals) const {
    const Encoding& encoding = *data_.encoding;
    const bool is_signed = is_signed_integer(data_.dtype);
    const auto stored = [&](int64_t i) -> int32_t {
      if (size_of(data_.dtype) == 1)
        return is_signed ? reinterpret_cast<const int8_t*>(data)[i] : reinterpret_cast<const uint8_t*>(data)[i];
      return is_signed ? reinterpret_cast<const int16_t*>(data)[i] : reinterpret_cast<const uint16_t*>(data)[i];
    };
    for (int64_t i = 0; i < around_.inner; ++i) {
      reals[i] = encoding.dequantize(stored(first + i), encoding.scale_index(data_.shape, first + i));
    }
  }

  const Microkernels& isa_;
  TensorType data_;
  reference::AroundAxis around_;
  int64_t count_;
  bool has_long_indices_;
  std::optional<Format> converted_;  // The result's, unless stored values are copied.
  std::optional<Format> plain_;      // The data's.
};

}  // namespace

std::unique_ptr<Kernel> make_gather(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::Gather>();
  if (op == nullptr || request.signature.inputs[1].encoding) return nullptr;
  const TensorType& data = request.signature.inputs[0];
  const TensorType& result = request.signature.outputs[0];
  const bool copies = data.encoding == result.encoding && (!result.encoding || has_plain_encoding(result));
  const std::optional<Format> converted = copies ? std::nullopt : format_of(result);
  if (!copies && (!converted || (data.encoding && size_of(data.dtype) > 2))) return nullptr;
  return std::make_unique<GatherKernel>(*op, request.signature, converted, host);
}

}  // namespace npuc::kernels::tuned
