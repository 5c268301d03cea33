#pragma once

#include "core/ir/graph.h"
#include "core/ir/report.h"
#include "delegate/target/target.h"

namespace npuc::calibrate {

// Makes an encoded graph what compiling it would: tidied, with int32 biases and every other repair, and named.
Graph finish(Graph graph, const Target& target, Report& report);

// What compiling the finished graph would say about fallbacks, and warn of.
Report placement_remarks(const Graph& finished, const Target& target);

}  // namespace npuc::calibrate
