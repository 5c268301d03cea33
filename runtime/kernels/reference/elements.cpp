#include "runtime/kernels/reference/elements.h"

#include <algorithm>
#include <limits>

#include "runtime/kernels/reference/strided.h"

namespace npuc::kernels::reference {
namespace {

template <class Visit>
void visit_encoded(DataType dtype, Visit visit) {
  visit_dtype(dtype, [&]<class Stored>(Stored stored) {
    if constexpr (std::is_integral_v<Stored> && sizeof(Stored) <= 4) visit(stored);
  });
}

// Calls visit(begin, end, index) for each run of elements that share a scale.
template <class Visit>
void for_each_scale(const TensorType& type, Visit visit) {
  const Encoding& encoding = *type.encoding;
  if (type.elements() == 0) return;
  if (!encoding.axis) {
    visit(0, type.elements(), 0);
    return;
  }
  const auto [outer, length, inner] = AroundAxis::of(type.shape, *encoding.axis);
  for (int64_t row = 0; row < outer * length; ++row) {
    if (encoding.is_per_axis()) {
      visit(row * inner, (row + 1) * inner, row % length);
      continue;
    }
    const size_t first = encoding.scale_index(type.shape, row * inner);
    for (int64_t i = 0; i < inner; ++i) visit(row * inner + i, row * inner + i + 1, first + i);
  }
}

}  // namespace

template <class T>
Elements<T>::Elements(const InputView& view, const Shape& shape) : data_(view.as<T>()) {
  const int64_t count = view.type->elements();
  if (view.type->dtype != dtype_of<T>()) {
    copy_.resize(count);
    visit_dtype(view.type->dtype, [&]<class Stored>(Stored /*unused*/) {
      if constexpr (std::is_same_v<Stored, bool>) {
        std::transform(view.as<uint8_t>(), view.as<uint8_t>() + count, copy_.begin(), [](uint8_t x) { return x != 0; });
      } else if constexpr (std::is_integral_v<Stored> || std::is_floating_point_v<T>) {
        std::copy_n(view.as<Stored>(), count, copy_.begin());
      } else {
        fail("internal error: floats were read as integers");
      }
    });
    data_ = copy_.data();
  }
  if (element_count(shape) == count) return;
  std::vector<T> expanded(element_count(shape));
  copy_strided(data_, broadcast_strides(view.shape(), std::ssize(shape)), shape, sizeof(T), expanded.data());
  copy_ = std::move(expanded);
  data_ = copy_.data();
}

void check_int32(double value) {
  const bool fits = value >= std::numeric_limits<int32_t>::min() && value <= std::numeric_limits<int32_t>::max();
  require(fits, "the result {:.0f} does not fit int32", value);
}

template <class T>
void store(const T* values, const OutputView& view) {
  if constexpr (std::is_integral_v<T>) {
    for (const T value : std::span(values, view.type->dtype == DataType::kInt32 ? view.type->elements() : 0)) {
      check_int32(static_cast<double>(static_cast<int64_t>(value)));
    }
  }
  visit_dtype(view.type->dtype, [&]<class Stored>(Stored /*unused*/) {
    if constexpr (std::is_floating_point_v<Stored> == std::is_floating_point_v<T>) {
      std::transform(values, values + view.type->elements(), view.as<Stored>(),
                     [](T x) { return static_cast<Stored>(x); });
    } else {
      fail("internal error: floats and integers were mixed");
    }
  });
}

template class Elements<float>;
template class Elements<double>;
template class Elements<int64_t>;
template class Elements<uint64_t>;
template void store(const float*, const OutputView&);
template void store(const double*, const OutputView&);
template void store(const int64_t*, const OutputView&);
template void store(const uint64_t*, const OutputView&);

void dequantize(const InputView& view, float* reals) {
  const Encoding& encoding = *view.type->encoding;
  visit_encoded(encoding.dtype, [&]<class Stored>(Stored /*unused*/) {
    const auto* stored = view.as<Stored>();
    for_each_scale(*view.type, [&](int64_t begin, int64_t end, size_t index) {
      const std::conditional_t<sizeof(Stored) <= 2, int32_t, int64_t> zero = encoding.zero_point[index];
      const float scale = encoding.scale[index];
      for (int64_t i = begin; i < end; ++i) reals[i] = static_cast<float>(stored[i] - zero) * scale;
    });
  });
}

void quantize(const float* reals, const OutputView& view) {
  const Encoding& encoding = *view.type->encoding;
  visit_encoded(encoding.dtype, [&]<class Stored>(Stored /*unused*/) {
    auto* stored = view.as<Stored>();
    for_each_scale(*view.type, [&](int64_t begin, int64_t end, size_t index) {
      std::transform(reals + begin, reals + end, stored + begin, [&, plain = Quantizer::of(encoding, index)](float x) {
        return static_cast<Stored>(sizeof(Stored) <= 2 ? plain.quantize(x) : encoding.quantize(x, index));
      });
    });
  });
}

std::vector<float> reals_of(const InputView& view, const Shape& shape) {
  std::vector<float> reals(view.type->encoding ? view.type->elements() : 0);
  if (view.type->encoding) dequantize(view, reals.data());
  std::vector<float> expanded(element_count(shape));
  copy_strided(view.type->encoding ? reals.data() : view.as<float>(),
               broadcast_strides(view.shape(), std::ssize(shape)), shape, sizeof(float), expanded.data());
  return expanded;
}

void store_steps(const float* steps, const Quantizer& quantizer, const OutputView& view) {
  // The low bits are the same for either sign.
  const auto write = [&]<class Bits>(Bits* stored) {
    std::transform(steps, steps + view.type->elements(), stored,
                   [quantizer](float x) { return static_cast<Bits>(quantizer.store(x)); });
  };
  size_of(view.type->dtype) == 1 ? write(view.as<uint8_t>()) : write(view.as<uint16_t>());
}

}  // namespace npuc::kernels::reference
