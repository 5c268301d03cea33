#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/ir/graph.h"

// Several shapes of a model are quantized as one graph that holds them side by side. Port p of that joined graph
// belongs to entry p % count.
namespace npuc::calibrate {

// Takes compacted graphs with the same ports. A single graph is its own join.
Graph join_entries(std::vector<Graph> graphs);
Graph entry_of(const Graph& joined, size_t entry, size_t count);

// Maps each value to its twin: the matching value in the first entry that has samples and has such a value, or else
// itself. Fails if an entry without samples has a float tensor that no entry with samples has.
std::vector<ValueId> find_twins(const Graph& joined, std::span<const int64_t> samples_by_entry);

}  // namespace npuc::calibrate
