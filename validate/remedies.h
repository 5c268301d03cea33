#pragma once

#include "validate/causes.h"

// Which scheme would give a layer more bits, on the target at hand.
namespace npuc::validation {

// `scheme` is empty if the target has nothing wider.
struct Widening {
  std::string scheme;
  std::string advice;
};

Widening wider_activations(const Case& given, ValueId value);
Widening wider_weights(const Case& given, int bits);

// Remedies that give the scheme to the layer's nodes; or, if the layer is an input, to the nodes that read it.
std::vector<Remedy> remedies_for(const Case& given, const std::string& scheme);

// A glob that matches this name alone.
std::string glob_for(const std::string& name);

}  // namespace npuc::validation
