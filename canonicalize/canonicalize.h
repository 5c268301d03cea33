#pragma once

#include <vector>

#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

namespace npuc {

struct CanonicalizeOptions {
  Target target;
  bool keep_io_copies = false;
};

// Takes a graph as imported. Leaves one with the same meaning, still channels first, with Q/DQ in its types and its ops
// in the forms that HTP has, as far as exact rewrites can bring them.
void canonicalize(Graph& graph, const CanonicalizeOptions& options, PassRunner& runner);

// Every pass that canonicalize() may run.
std::vector<Pass> canonical_passes(const CanonicalizeOptions& options);

}  // namespace npuc
