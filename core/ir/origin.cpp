#include "core/ir/origin.h"

namespace npuc {

Origin Origin::after(const AxisChange& change) const {
  if (permutation.empty() && !change.is_permutation()) return *this;
  // An axis of size 1 may stand anywhere in the view, so an inserted one goes last.
  Ints changed =
      change.apply(permutation.empty() ? identity_permutation(change.old_rank()) : permutation, change.old_rank());
  if (is_identity(changed)) changed.clear();
  return {name, shape, std::move(changed)};
}

}  // namespace npuc
