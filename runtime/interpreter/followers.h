#pragma once

#include "runtime/interpreter/schedule.h"

namespace npuc::interpreter {

// Joins a product with constant weights to the activation, the Add and the clamp that follow it, where nothing else
// reads the tensors between them. The joint step runs where its last node did.
void fuse_followers(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule);

}  // namespace npuc::interpreter
