#pragma once

#include "validate/layers.h"
#include "validate/outputs.h"

namespace npuc::validation {

// How many samples blame() has the time to try. It is the same on any machine.
size_t samples_to_try(const Models& models);

// A layer's own error does not say how much it matters: an attention mask hides its tensor's ruin behind 200 dB, and a
// Softmax at 15 dB may be harmless. So each suspect's result is put into the float model, alone, and the layers are
// ranked by what the outputs then lose. Fills in the blame and the remedies of findings that have their layers.
void blame(const Models& models, const Layers& layers, const OutputScores& scores, const Request& request,
           const std::vector<std::vector<Tensor>>& samples, int threads, Findings& findings);

}  // namespace npuc::validation
