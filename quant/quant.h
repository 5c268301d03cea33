#pragma once

#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

namespace npuc {

// Takes a canonical graph, in which any tensor may be encoded, and leaves only the forms that HTP has. Afterwards an
// op's real tensors are all encoded or all float, and each quantized bias is int32 at input scale x weight scale.
void legalize_encodings(Graph& graph, PassRunner& runner, const Target& target = find_target(kDefaultTarget));

std::vector<Pass> encoding_passes(const Target& target);

namespace quant {

// Whether the repair gave an encoding to a bias that had none.
bool repairs_float_bias(const Remark& remark);

}  // namespace quant
}  // namespace npuc
