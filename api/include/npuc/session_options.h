#pragma once

#include <cstdint>
#include <string>

namespace npuc {

enum class Precision : uint8_t {
  kFp32,
  kFp16,  ///< Every float tensor of an NPU partition is rounded to half, as HTP would hold it.
};

/// How a model runs on the host. Quantized results are the same bits for any threads and kernels.
struct SessionOptions {
  /// Threads within one run. 0 takes one for each CPU that the process may use.
  int threads = 0;

  /// "auto" for the fastest that this CPU runs; "reference"; or an instruction set such as "avx2".
  std::string kernels = "auto";

  Precision precision = Precision::kFp32;

  /// A graph whose tensors need more bytes for one run is refused before any are allocated. 0 is the machine's memory.
  int64_t max_memory = 0;
};

}  // namespace npuc
