#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/ir/report.h"
#include "quant/calibrate/aimet.h"
#include "quant/calibrate/search.h"
#include "quant/calibrate/stages.h"

namespace npuc::calibrate {

struct QuantizerOptions : CalibrationOptions {
  Scheme scheme;
  std::vector<LayerChoice> layers;
  std::optional<Goal> goal;
  std::optional<std::vector<GivenEncoding>> encodings;
  bool is_cut = false;             // Then the encodings may name tensors that the graph lacks.
  std::function<void()> on_trial;  // May be empty.
};

struct Quantized {
  std::vector<Graph> graphs;  // Channels first, and ready to be written.
  int64_t samples = 0;        // How many were used for calibration.
  std::optional<Score> score;
  std::vector<LayerChoice> widened;  // The layers that the search widened to reach the goal.
};

// Takes a float model as imported, with a graph for each shape. There need be no samples if the encodings cover every
// activation.
Quantized quantize_graphs(std::vector<Graph> graphs, const Samples& samples, const QuantizerOptions& options,
                          Stages& stages, Report& report);

}  // namespace npuc::calibrate
