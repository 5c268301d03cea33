#pragma once

#include <span>
#include <vector>

#include "core/ir/program.h"
#include "serializer/arrays/sample_reader.h"

// The inputs that a device file is checked on.
namespace npuc {

// The first samples, as many as are cheap to keep.
std::vector<Sample> keep_samples(SampleReader& reader);

// A few of the samples, which have the graph's own ports, with the state that the host had when it came to them.
std::vector<std::vector<Tensor>> choose_samples(const LoweredGraph& host, const std::vector<StatePorts>& state,
                                                std::span<const Sample> samples);

// Inside each input's range, where its encoding gives one.
std::vector<std::vector<Tensor>> seeded_samples(const LoweredGraph& host);

}  // namespace npuc
