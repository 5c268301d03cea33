#pragma once

#include "validate/findings.h"
#include "validate/layers.h"
#include "validate/request.h"

namespace npuc::validation {

// A layer that is to blame, with a sample on which that shows.
struct Case {
  const Models& models;
  const Layers& layers;
  const Request& request;
  const Layer& layer;
  const LayerFigures& figures;
  const FloatRun& sample;
};

struct Diagnosis {
  Cause cause = Cause::kRounding;
  std::string evidence;
  std::string advice;
  std::vector<Remedy> remedies;
};

// Finds why the layer loses accuracy. `is_from_storage` says that the loss comes from how its result is stored, rather
// than from how it is computed.
Diagnosis diagnose(const Case& given, bool is_from_storage);

// Whether the layer's result is an attention mask, or scores that have had one added.
bool is_masked(const Models& models, const Layer& layer, const LayerFigures& figures);

}  // namespace npuc::validation
