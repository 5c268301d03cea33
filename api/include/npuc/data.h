#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "npuc/array.h"

namespace npuc {

/// Samples in files, as `--data` takes them.
struct DataFiles {
  /// .npz, .npy, .pb or .raw files, folders of them, or input lists; or, for each input, "NAME=PATH".
  std::vector<std::string> paths;

  /// A .raw file holds its input's own type, rather than float32.
  bool native_raw = false;
  /// Each file is a stream of its own, whose state starts afresh. Otherwise the files continue one another.
  bool separate_streams = false;
};

/// Samples that the caller makes. It is asked for items 0, 1, 2... on one thread until it gives nothing, and from 0
/// again if another pass is needed. Like an .npz file, an item may hold several samples.
using DataFunction = std::function<std::optional<Arrays>(int64_t index)>;

/// The same, where each item is a stream of its own.
struct DataStreams {
  DataFunction items;
};

using Data = std::variant<DataFiles, DataFunction, DataStreams>;

/// In a streaming model, an output that becomes an input of the next sample. The first sample takes that input from
/// the data, or as zeros if the data lacks it.
struct StateLink {
  std::string output;
  std::string input;
};

/// Told how many samples are done, and of how many; that is 0 if it is not known. It may throw to stop the work.
using ProgressCallback = std::function<void(int64_t done, int64_t total)>;

}  // namespace npuc
