#pragma once

#include "quant/calibrate/encode.h"
#include "quant/calibrate/noise.h"

namespace npuc::calibrate {

// The nodes that go by one name, and what quantizing them alone adds to OutputNoise::total_ratio().
struct Layer {
  std::string name;
  std::vector<NodeId> nodes;
  std::vector<size_t> groups;  // Those that it is the first to write, or to read from outside.
  double activation_noise = 0;
  double weight_noise = 0;
};

// Runs the float graph on the probe twice for each layer: with its 8-bit activations rounded, and with its weights.
std::vector<Layer> measure_layers(Calibration& calibration, const Plan& plan, const Probe& probe);

}  // namespace npuc::calibrate
