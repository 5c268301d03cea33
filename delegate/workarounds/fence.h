#pragma once

#include "core/rewrite/rewrite.h"

// A fence is an op that changes no value, and keeps Qualcomm's compiler from merging the ops on its two sides: a Max
// with the lowest value that its result can hold.
namespace npuc::workarounds {

// The value must be float or int32, or have a movable encoding.
ValueId add_fence(Patch& patch, ValueId value);

// One that also converts to this encoding.
ValueId add_fence(Patch& patch, ValueId value, const Encoding& encoding);

bool is_fence(const Graph& graph, const Node& node);

RewriteResult remove_fence(const Graph& graph, const Node& node);

}  // namespace npuc::workarounds
