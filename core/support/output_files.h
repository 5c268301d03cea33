#pragma once

#include <deque>
#include <string>
#include <vector>

#include "core/support/atomic_file.h"

namespace npuc {

// The files that one command writes. None may replace a file that the command read, or another of the set, and none
// appears until all are complete.
class OutputFiles {
 public:
  explicit OutputFiles(std::vector<std::string> inputs) : inputs_(std::move(inputs)) {}

  // Fails early on any path that open() would refuse, so that long work is not wasted. Empty paths are skipped.
  static void try_out(std::vector<std::string> inputs, const std::vector<std::string>& outputs);

  AtomicFile& open(const std::string& path);
  void commit();

 private:
  std::vector<std::string> inputs_;
  std::deque<AtomicFile> files_;
};

// Adds paths to a list that is kept for later, when the working directory may be another.
void remember_paths(const std::vector<std::string>& paths, std::vector<std::string>& kept);

}  // namespace npuc
