#pragma once

#include "validate/causes.h"

// Which scheme would give a layer more bits, on the target at hand.
namespace npuc::validation {

// Both are empty if there is none.
struct Widening {
  std::string scheme;
  std::string advice;
};

Widening wider_activations(const Case& given, ValueId value);
Widening wider_weights(const Case& given, int bits);

// For the layer's nodes; or, for an input, for those that read it.
std::vector<Remedy> remedies_for(const Case& given, const std::string& scheme);

// A glob that matches this name alone.
std::string glob_for(const std::string& name);

}  // namespace npuc::validation
