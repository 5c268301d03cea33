#pragma once

#include "runtime/interpreter/schedule.h"

// Depthwise and pointwise layers do so little for each element that on large images they wait for memory. A chain of
// them can move down the image together, a few lines at a time, so that the tensors between them stay in the cache.
namespace npuc::interpreter {

// Joins such convolutions where the tensors between them are large, and nothing else reads those.
void fuse_conv_chains(const Graph& graph, const std::unordered_set<NodeId>& refused, Schedule& schedule);

// A task is a stretch of the result's lines, and runs the members' own kernels. Null if one has no tuned kernel.
std::unique_ptr<kernels::Kernel> chained_kernel(const Graph& graph, const Schedule& schedule, const Step& step,
                                                const kernels::Host& host);

}  // namespace npuc::interpreter
