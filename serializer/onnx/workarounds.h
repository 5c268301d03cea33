#pragma once

#include "core/ir/graph.h"

namespace npuc::frontend {

// Puts legal ops that Qualcomm's compiler refuses or miscomputes as they are into forms that it gets right. That adds
// ops and tensors, so a model that npuc will read again does without.
void work_around_htp_faults(Graph& graph);

}  // namespace npuc::frontend
