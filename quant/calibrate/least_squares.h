#pragma once

#include <cstdint>
#include <span>
#include <vector>

// The linear algebra of weight rounding, on plain buffers, so that only one file compiles Eigen.
namespace npuc::calibrate {

// The running mean and scatter of rows of numbers.
struct Moments {
  int64_t count = 0;
  std::vector<double> mean;
  std::vector<float> scatter;  // The lower triangle of a square matrix; empty if only the mean is wanted.

  // Takes `row_count` rows of mean.size() numbers that start `stride` apart.
  void add(const float* rows, int64_t row_count, int64_t stride);
};

// Weights with a column for each of the moments' inputs, stored column by column.
struct RoundingProblem {
  int64_t outputs = 0;
  std::vector<float> weights;
  std::vector<float> steps;
  float least = 0;
  float most = 0;
  bool bias_takes_the_mean = false;
};

// Gives the multiples of the steps. Columns are rounded one by one, each making up for the errors before it as far
// as its input predicts theirs: GPTQ, in the form of Babai's nearest plane. A weight of exactly 0 stays 0.
std::vector<float> round_with_feedback(const RoundingProblem& problem, const Moments& inputs);

}  // namespace npuc::calibrate
