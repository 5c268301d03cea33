#pragma once

#include "validate/layers.h"
#include "validate/outputs.h"

namespace npuc::validation {

// How many samples blame() has the time to try. It is the same on any machine.
size_t samples_to_try(const Models& models);

// Finds the layers that cost the outputs the most. A layer's own SQNR does not say that: an attention mask's huge
// values can give 200 dB while the scores beside them are lost, and a Softmax at 15 dB may be harmless. So each
// suspect's result is put into the float model, alone, and the layers are ranked by what the outputs then lose.
// `findings.layers` must be filled in already; this adds the blame and the remedies.
void blame(const Models& models, const Layers& layers, const OutputScores& scores, const Request& request,
           const std::vector<std::vector<Tensor>>& samples, int threads, Findings& findings);

}  // namespace npuc::validation
