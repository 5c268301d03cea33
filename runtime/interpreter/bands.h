#pragma once

#include "runtime/interpreter/schedule.h"

// MatMul, Softmax and elementwise ops make each row of their result from the same row of an operand. So a group of them
// can run on one band of rows after another, and the tensors between them stay in the cache. Attention then never holds
// its whole matrix of scores.
namespace npuc::interpreter {

// Joins such steps where the tensors between them are large, and nothing else reads those.
void fuse_bands(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule);

// A task is a band, and runs the members' own kernels. Null if one of them has no tuned kernel.
std::unique_ptr<kernels::Kernel> banded_kernel(const Graph& graph, const Schedule& schedule, const Step& step,
                                               const kernels::Host& host);

}  // namespace npuc::interpreter
