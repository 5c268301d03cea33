#pragma once

#include <optional>

#include "core/ir/report.h"
#include "quant/calibrate/aimet.h"
#include "quant/calibrate/stages.h"
#include "quant/calibrate/target_sqnr.h"

namespace npuc::calibrate {

struct QuantizerOptions : CalibrationOptions {
  Plan plan;
  std::optional<double> target_sqnr;
  std::optional<std::vector<GivenEncoding>> encodings;
  bool is_cut = false;  // Then the encodings may name tensors that the graph lacks.
};

struct Quantized {
  Graph graph;  // Channels first, and ready to be written.
  int64_t samples = 0;
  std::optional<Widening> widening;
};

// Takes a float graph as imported. The samples may be null if the encodings cover every activation.
Quantized quantize_graph(Graph graph, const Samples* samples, const QuantizerOptions& options, Stages& stages,
                         Report& report);

}  // namespace npuc::calibrate
