#pragma once

#include "delegate/speed/rows/signal.h"

namespace npuc::speed {

// Applies a Conv, a ConvTranspose or a pool of height 1 to data in rows, and gives its result in rows.
ValueId slide_over_rows(Draft& draft, const Node& node, const Signal& data);

}  // namespace npuc::speed
