#include "quant/calibrate/least_squares.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <Eigen/Cholesky>
#include <Eigen/Core>

namespace npuc::calibrate {
namespace {

using Matrix = Eigen::MatrixXf;
using Eigen::Index;

// GPTQ's damping: this share of the mean variance is added to the Hessian's diagonal.
constexpr double kDamping = 0.01;

// The Hessian's diagonal grows by the share kShrinkage * inputs / rows, since with few rows most correlations are
// chance.
constexpr double kShrinkage = 0.25;

// Entry (i, j) is how much of column i's error goes into column j, for i > j, with the columns in this order.
// It is zero where the inputs say nothing.
Matrix feedback_matrix(const Moments& inputs, const std::vector<Index>& order, bool centred) {
  const auto size = static_cast<Index>(order.size());
  const Eigen::Map<const Matrix> scatter(inputs.scatter.data(), size, size);
  const auto rows = static_cast<double>(inputs.count);
  const double floor = kDamping * scatter.diagonal().cast<double>().mean();
  if (!(floor > 0) || !std::isfinite(floor)) return Matrix::Zero(size, size);

  Eigen::MatrixXd hessian(size, size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = j; i < size; ++i) {
      double entry = scatter(std::max(order[i], order[j]), std::min(order[i], order[j]));
      if (i == j) entry = entry * (1 + kShrinkage * static_cast<double>(size) / rows) + floor;
      hessian(i, j) = centred ? entry : entry + rows * inputs.mean[order[i]] * inputs.mean[order[j]];
    }
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> in_place(hessian);
  Matrix feedback = Matrix::Zero(size, size);
  if (in_place.info() != Eigen::Success) return feedback;
  for (Index j = 0; j < size; ++j) {
    for (Index i = j + 1; i < size; ++i) feedback(i, j) = static_cast<float>(hessian(i, j) / hessian(j, j));
  }
  return feedback;
}

}  // namespace

// Chan's update: a batch is centred on its own mean, so that a large mean does not drown a small variance.
void Moments::add(const float* rows, int64_t row_count, int64_t stride) {
  if (row_count == 0) return;
  const auto size = static_cast<Index>(mean.size());
  const Eigen::Map<const Matrix, Eigen::Unaligned, Eigen::OuterStride<>> batch(rows, size, row_count,
                                                                               Eigen::OuterStride<>(stride));
  Eigen::VectorXd batch_mean = Eigen::VectorXd::Zero(size);
  for (Index row = 0; row < row_count; ++row) batch_mean += batch.col(row).cast<double>();
  batch_mean /= static_cast<double>(row_count);

  Eigen::Map<Eigen::VectorXd> running(mean.data(), size);
  const Eigen::VectorXd shift = batch_mean - running;
  const double share = static_cast<double>(row_count) / static_cast<double>(count + row_count);
  if (!scatter.empty()) {
    Matrix centred(size, row_count + 1);
    centred.leftCols(row_count) = batch.colwise() - batch_mean.cast<float>().eval();
    centred.col(row_count) = (shift * std::sqrt(share * static_cast<double>(count))).cast<float>();
    Eigen::Map<Matrix>(scatter.data(), size, size).selfadjointView<Eigen::Lower>().rankUpdate(centred);
  }
  running += shift * share;
  count += row_count;
}

std::vector<float> round_with_feedback(const RoundingProblem& problem, const Moments& inputs) {
  constexpr Index kPanel = 32;  // Between panels the feedback is one matrix product.
  const auto size = static_cast<Index>(inputs.mean.size());
  const Index outputs = problem.outputs;

  // GPTQ's activation order: the inputs that vary most are rounded first, so the most columns remain to make up for
  // their errors. Rounding runs from the last column to the first.
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return inputs.scatter[a * (size + 1)] < inputs.scatter[b * (size + 1)]; });
  const Matrix feedback = feedback_matrix(inputs, order, problem.bias_takes_the_mean);

  std::vector<float> multiples(problem.weights.size());
  Matrix errors(outputs, size);
  for (Index end = size; end > 0; end -= kPanel) {
    const Index begin = std::max<Index>(0, end - kPanel);
    Matrix owed = errors.rightCols(size - end) * feedback.block(end, begin, size - end, end - begin);
    for (Index column = end - 1; column >= begin; --column) {
      for (Index output = 0; output < outputs; ++output) {
        const Index at = order[column] * outputs + output;
        const float weight = problem.weights[at];
        const float debt = owed(output, column - begin);  // With huge weights or inputs, it may have overflowed.
        const float nearest = std::nearbyint((weight + (std::isfinite(debt) ? debt : 0)) / problem.steps[at]);
        multiples[at] = weight == 0 ? 0 : std::clamp(nearest, problem.least, problem.most);
        errors(output, column) = weight - multiples[at] * problem.steps[at];
      }
      for (Index before = begin; before < column; ++before)
        owed.col(before - begin) += errors.col(column) * feedback(column, before);
    }
  }
  return multiples;
}

}  // namespace npuc::calibrate
