#pragma once

#include <functional>
#include <optional>

#include "core/ir/tensor.h"

namespace npuc::canonical {

// A larger weight that holds the elements of this one, each at the offset that `place` gives for its position, and real
// zeros elsewhere: in a quantized weight, the zero point of that element's channel. `type` has the new shape, and an
// encoding under which the moved elements mean the same. Nothing if it would be unreasonably large.
std::optional<Tensor> spread_weight(const Tensor& weight, const TensorType& type,
                                    const std::function<int64_t(const Ints&)>& place);

}  // namespace npuc::canonical
