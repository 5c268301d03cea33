#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <valarray>
#include <vector>

#include "quant/calibrate/output_parts.h"
#include "quant/calibrate/runner.h"

namespace npuc::calibrate {

// Noise over signal, for each part of the outputs. Independent errors add up in this.
using Noise = std::valarray<double>;

struct Figure {
  double sqnr_db = 0;  // Of the worst part.
  std::string output;
  int64_t samples = 0;
};

struct Score {
  Figure overall;
  std::optional<Figure> held_out;
  std::vector<Noise> by_sample;  // They add up to the overall noise.

  double precaution_db = 0;  // The worst SQNR among the parts for which OutputParts::is_precaution() holds.

  // The worse of the held-out and overall figures, since a few held-out samples can miss a fault by luck.
  const Figure& worst() const { return held_out && held_out->sqnr_db < overall.sqnr_db ? *held_out : overall; }
  double deciding_db() const { return std::min(worst().sqnr_db, precaution_db); }
};

// Samples with the float model's outputs: as many, evenly spread, as a fixed budget of time and memory allows. Of a
// stream it keeps stretches, each of which starts from the float model's state.
class Judge {
 public:
  Judge(const Graph& joined, const Samples& samples);

  const OutputParts& parts() const { return parts_; }

  // The runner's graph has the judged outputs.
  Score score(Runner& runner) const;

  // Chooses the few samples that probe() runs: those on which this score was worst.
  void focus_on(const Score& score);
  // Estimates the overall noise of the float graph with some of it rounded, and with the judged outputs.
  Noise probe(const Graph& rounded) const;

 private:
  struct Kept {
    Sample sample;  // With the float model's state.
    std::vector<Tensor> expected;
    Noise signal;
  };

  Noise noise_on(const Kept& kept, Runner& runner, bool starts_stretch) const;
  enum class Over : uint8_t { kAll, kHeldOut, kPrecautions };
  Figure figure_of(const std::vector<Noise>& noises, Over over) const;

  Samples samples_;
  OutputParts parts_;
  int64_t work_;  // Of one run.
  std::vector<Kept> kept_;
  Noise signal_;
  std::vector<size_t> probed_;
  Noise probe_scale_;
};

}  // namespace npuc::calibrate
