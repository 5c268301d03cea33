#include "core/ir/axis_change.h"

#include <algorithm>

namespace npuc {

AxisChange AxisChange::unit_axis(int64_t old_rank, int64_t position) {
  Ints sources = identity_permutation(old_rank);
  sources.insert(sources.begin() + position, -1);
  return {old_rank, std::move(sources)};
}

int64_t AxisChange::new_axis(int64_t old_axis) const {
  return std::find(sources_.begin(), sources_.end(), old_axis) - sources_.begin();
}

TensorType AxisChange::apply(const TensorType& type) const {
  TensorType result{type.dtype, apply(type.shape, 1), type.encoding};
  if (!result.encoding || !result.encoding->axis) return result;
  if (is_permutation()) {
    result.encoding = transposed(*result.encoding, type.shape, sources_);
    return result;
  }
  result.encoding->axis = new_axis(*result.encoding->axis);
  if (auto& expansion = result.encoding->expansion) expansion->channel_axis = new_axis(expansion->channel_axis);
  return result;
}

}  // namespace npuc
