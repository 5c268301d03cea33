#include "quant/calibrate/samples.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/support/text.h"
#include "validate/parallel.h"

namespace npuc::calibrate {

int64_t Samples::count() const { return std::accumulate(by_entry.begin(), by_entry.end(), int64_t{0}); }

// Holds out a quarter of the samples, or a smaller share of a large set.
Samples::Rhythm Samples::rhythm() const {
  constexpr int64_t kLongestRun = 32;
  const int64_t run = state.empty() ? 1 : std::clamp<int64_t>(count() / 16, 1, kLongestRun);
  const int64_t most_runs = state.empty() ? 32 : 8;
  return {std::max(4 * run, count() / most_runs), run};
}

bool Samples::is_held_out(const Sample& sample) const {
  const auto [period, run] = rhythm();
  const bool leaves_others = by_entry[sample.graph] > 2 * run;
  return holds_some_out && leaves_others && sample.index % period >= period - run;
}

Samples Samples::of_entry(size_t entry) const {
  Samples some = *this;
  some.by_entry = {by_entry[entry]};
  some.read = [all = read, entry](const std::function<void(Sample)>& take) {
    all([&](Sample sample) {
      if (std::exchange(sample.graph, 0) == entry) take(std::move(sample));
    });
  };
  return some;
}

void for_each_sample(const Samples& samples, const std::function<Merge(const Sample&)>& work) {
  const size_t in_flight = samples.state.empty() ? std::min(samples.threads, kMostInFlight) : 1;
  std::vector<Sample> batch;
  const auto finish_batch = [&] {
    std::vector<Merge> merges(batch.size());
    validation::for_each_index(batch.size(), samples.threads, [&](size_t i) {
      try {
        merges[i] = work(batch[i]);
      } catch (const Error& error) {
        fail("{}: {}", batch[i].origin, error.what());
      }
    });
    for (const Merge& merge : merges) {
      if (merge) merge();
    }
    batch.clear();
  };

  int64_t count = 0;
  samples.read([&](Sample sample) {
    ++count;
    batch.push_back(std::move(sample));
    if (batch.size() == in_flight) finish_batch();
  });
  finish_batch();
  require(count == samples.count(), "the calibration data had {} when first read, and {} when read again",
          count_of(samples.count(), "sample"), count);
}

}  // namespace npuc::calibrate
