#pragma once

#include "delegate/speed/rows/signal.h"

namespace npuc::speed {

// A Conv, a ConvTranspose or a pool of height 1, on its data in rows. Gives its result in rows.
ValueId slide_over_rows(Draft& draft, const Node& node, const Signal& data);

}  // namespace npuc::speed
