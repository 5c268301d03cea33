// What the command cannot show. The Python tests beside this file have the rest.
#include "npuc/validate.h"

#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "core/support/text.h"
#include "validate/distribution.h"
#include "validate/metrics.h"
#include "validate/remedies.h"

namespace npuc::validation {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Difference between(const std::vector<float>& reference, const std::vector<float>& values) {
  return Difference::between(reference, values);
}

TEST(Difference, OfSamplesAddsUp) {
  Difference sums = between({3}, {3});
  sums += between({4}, {4.5});
  EXPECT_DOUBLE_EQ(sums.sqnr_db(), 20);
  EXPECT_DOUBLE_EQ(sums.cosine(), 27 / (5 * std::hypot(3, 4.5)));
  EXPECT_EQ(sums.max_error, 0.5);
}

TEST(Difference, LeavesOutAnInfiniteReferenceButNotAnInfiniteValue) {
  EXPECT_DOUBLE_EQ(between({-kInfinity, -kInfinity, 5}, {-kInfinity, -100, 5.5}).sqnr_db(), 20);
  EXPECT_EQ(between({1, 5}, {kInfinity, 5}).sqnr_db(), -kMostDb);
  EXPECT_EQ(between({-kInfinity, 5}, {std::nanf(""), 5}).cosine(), 0);
}

TEST(Distribution, MergesAsIfItHadSeenAllAtOnce) {
  const std::vector<float> all = {0, 1e-42F, -0.3F, 0.2F, 70, -9, -3.4e38F};
  for (size_t count = 1; count <= all.size(); ++count) {
    Distribution merged;
    for (size_t i = 0; i < count; ++i) merged += Distribution::of({&all[i], 1});
    const Distribution whole = Distribution::of({all.data(), count});
    EXPECT_EQ(merged.bin_width(), whole.bin_width());
    EXPECT_EQ(merged.bins(), whole.bins()) << count;
  }
}

TEST(GlobFor, MatchesOnlyTheName) {
  for (const std::string name : {"a*", "a?", "[ab]", "a\\b", "-a"}) {
    EXPECT_TRUE(matches_glob(glob_for(name), name)) << name;
    for (const std::string other : {"a", "ab"}) EXPECT_FALSE(matches_glob(glob_for(name), other)) << name;
  }
}

TEST(Validate, TakesDataFromMemoryAndTheCallersOwnMetric) {
  const SourceModel model = SourceModel::load("examples/denoiser/float.onnx");
  const CompiledModel quantized = compile(SourceModel::load("examples/denoiser/16a8w.onnx")).model();
  const TensorInfo& input = quantized.graphs()[0].inputs[0];
  const DataFunction data = [&](int64_t index) -> std::optional<Arrays> {
    if (index == 7) return std::nullopt;
    std::vector<float> values(element_count(input.shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = 0.3F * std::sin(0.01F * static_cast<float>(i * (index + 5)));
    return Arrays{{input.name, Array(input.shape, values)}};
  };
  Difference seen;
  std::vector<int64_t> done;
  ValidateOptions options;
  options.threads = 2;
  options.progress = [&](int64_t count, int64_t /*total*/) { done.push_back(count); };
  options.metrics["own"] = [&](int64_t sample, const Arrays& expected, const Arrays& actual) {
    seen += Difference::between(expected.begin()->second.values<float>(), actual.begin()->second.values<float>());
    return sample == 0 ? std::nan("") : static_cast<double>(sample);
  };

  const Validation validation = npuc::validate(model, quantized, data, options);
  EXPECT_DOUBLE_EQ(validation.metrics().at("own"), 3.5);
  EXPECT_DOUBLE_EQ(validation.outputs()[0].sqnr_db, seen.sqnr_db());
  EXPECT_EQ(done, (std::vector<int64_t>{1, 2, 3, 4, 5, 6, 7}));
}

}  // namespace
}  // namespace npuc::validation
