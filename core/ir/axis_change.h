#pragma once

#include <vector>

#include "core/ir/tensor_type.h"

namespace npuc {

// A way to lay the same elements out on other axes: a permutation, or the insertion of an axis of size 1.
class AxisChange {
 public:
  static AxisChange permutation(Ints permutation) { return {std::ssize(permutation), std::move(permutation)}; }
  static AxisChange unit_axis(int64_t old_rank, int64_t position);

  int64_t old_rank() const { return old_rank_; }
  int64_t new_rank() const { return std::ssize(sources_); }
  bool is_permutation() const { return old_rank() == new_rank(); }

  // For each new axis, the old one that it is, or -1.
  const Ints& sources() const { return sources_; }

  int64_t new_axis(int64_t old_axis) const;
  bool keeps_last_axis() const { return !sources_.empty() && sources_.back() == old_rank_ - 1; }

  // Rearranges a list with an entry for each axis. The inserted axis gets the filler.
  template <class T>
  std::vector<T> apply(const std::vector<T>& per_axis, std::type_identity_t<T> filler) const {
    std::vector<T> result;
    result.reserve(sources_.size());
    for (const int64_t source : sources_) result.push_back(source < 0 ? filler : per_axis[source]);
    return result;
  }

  // The type after the change. A per-axis encoding's axis moves with the others.
  TensorType apply(const TensorType& type) const;

  bool operator==(const AxisChange&) const = default;

 private:
  AxisChange(int64_t old_rank, Ints sources) : old_rank_(old_rank), sources_(std::move(sources)) {}

  int64_t old_rank_;
  Ints sources_;
};

}  // namespace npuc
