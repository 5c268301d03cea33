#include <complex>
#include <vector>

#include <unsupported/Eigen/FFT>

#include "core/ir/ops/sampling.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels::reference {
namespace {

void stft(const ops::Stft& op, const Call& call) {
  const Shape& signal = call.input().shape();
  const Shape& result = call.output().shape();
  const int64_t length = call.input(1).shape()[0];
  const auto* window = call.input(1).as<float>();
  auto* next = call.output().as<float>();
  Eigen::FFT<double> fft;
  std::vector<std::complex<double>> points(length);
  std::vector<std::complex<double>> bins(length);
  for (int64_t frame = 0; frame < result[0] * result[1]; ++frame) {
    const float* x =
        call.input().as<float>() + (frame / result[1] * signal[1] + frame % result[1] * op.frame_step) * signal[2];
    for (int64_t i = 0; i < length; ++i) {
      points[i] = {x[i * signal[2]] * window[i], signal[2] == 2 ? x[2 * i + 1] * window[i] : 0};
    }
    if (length > 1) {
      fft.fwd(bins.data(), points.data(), length);
    } else {
      bins = points;  // Eigen has no transform of one point.
    }
    for (int64_t bin = 0; bin < result[2]; ++bin) {
      *next++ = static_cast<float>(bins[bin].real());
      *next++ = static_cast<float>(bins[bin].imag());
    }
  }
}

}  // namespace

void add_stft(Kernels& kernels) { kernels.plain.add(stft); }

}  // namespace npuc::kernels::reference
