#include "api/pipeline/seeded_input.h"

#include <random>

namespace npuc {

Tensor seeded_input(std::string_view name, const TensorType& type, std::optional<int64_t> index) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  if (is_float(type.dtype)) {
    // The distributions of <random> differ between libraries.
    std::vector<float> values(type.elements());
    for (float& value : values) {
      for (int term = 0; term < 3; ++term) value += static_cast<float>(random() >> 8U) / (1U << 23U) - 1;
    }
    return Tensor::from_floats(type, values);
  }
  int64_t least = index.value_or(0);
  int64_t count = index ? 1 : 2;
  if (type.encoding || (size_of(type.dtype) == 1 && type.dtype != DataType::kBool)) {
    const Encoding range = type.encoding.value_or(Encoding{.dtype = type.dtype});
    least = range.min();
    count = range.max() - least + 1;
  }
  Ints values(type.elements());
  for (int64_t& value : values) value = least + static_cast<int64_t>(random()) % count;
  return Tensor::from_integers(type, values);
}

}  // namespace npuc
