#include "quant/calibrate/samples.h"

#include <algorithm>

#include "validate/parallel.h"

namespace npuc::calibrate {

int64_t for_each_sample(const Samples& samples, const std::function<Merge(const Sample&)>& work) {
  constexpr int kMostInFlight = 8;  // Each holds all the activations of a run.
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
    sample.index = count++;
    batch.push_back(std::move(sample));
    if (batch.size() == in_flight) finish_batch();
  });
  finish_batch();
  return count;
}

}  // namespace npuc::calibrate
