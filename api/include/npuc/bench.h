#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "npuc/session.h"

namespace npuc {

struct BenchOptions {
  int runs = 20;         ///< Timed ones, after one to warm up.
  bool profile = false;  ///< Also time each op, in as many runs again.
};

/// An op, or several that run as one.
struct OpTime {
  std::string type;                  ///< As `npuc inspect` names it: "Conv2d", "Sigmoid+ElementWiseMultiply".
  std::vector<std::string> sources;  ///< Nodes of the source model.
  std::string kernel;
  int64_t multiply_adds = 0;
  double min_ms = 0;
};

/// Times on the host, which say nothing of a device's. A run includes converting its inputs and outputs.
struct BenchReport {
  std::string graph;
  std::string kernels;
  int threads = 0;
  int runs = 0;
  double load_ms = 0;  ///< Reading and checking the file, planning memory and packing weights.
  double min_ms = 0;
  double median_ms = 0;
  std::vector<OpTime> profile;  ///< In order of running.

  /// What `npuc bench` prints, without and with `--json`.
  std::string to_text() const;
  std::string to_json() const;
};

/// With no inputs, it times the first graph on seeded random ones.
BenchReport bench(const Session& session, const Arrays& inputs = {}, const BenchOptions& options = {});

}  // namespace npuc
