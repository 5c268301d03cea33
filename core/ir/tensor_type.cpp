#include "core/ir/tensor_type.h"

namespace npuc {

void TensorType::check() const {
  check_shape(shape);
  if (!encoding) return;
  require(encoding->dtype == dtype, "a tensor of {} has an encoding for {}", name_of(dtype), name_of(encoding->dtype));
  encoding->check(shape);
}

std::string to_string(const TensorType& type) {
  const std::string encoding = type.encoding ? "{" + to_string(*type.encoding) + "}" : "";
  return fmt::format("{}{}{}", name_of(type.dtype), to_string(type.shape), encoding);
}

}  // namespace npuc
