#pragma once

#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/ir/tensor.h"
#include "core/support/atomic_file.h"
#include "serializer/arrays/fitting.h"

namespace npuc {

// Writes an .npz, or an .npy if the path ends so, whole or not at all. Samples are added one at a time, and beyond a
// few megabytes they wait in a nameless temporary file.
class ArrayWriter {
 public:
  explicit ArrayWriter(AtomicFile& file) : file_(file) {}

  // The next sample of the array of this name.
  void append(const std::string& name, const Tensor& sample);

  // Writes everything. The caller commits the file.
  void finish(Stacking stacking);

 private:
  struct Array {
    std::string name;
    TensorType sample_type;
    std::vector<Buffer> held;      // The first samples.
    std::vector<int64_t> spilled;  // The offsets of the others in the temporary file.
  };

  int64_t spill(const Buffer& bytes);
  void for_each_piece(const Array& array, Stacking stacking,
                      const std::function<void(std::span<const std::byte>)>& visit);

  AtomicFile& file_;
  std::vector<Array> arrays_;
  std::map<std::string, size_t> index_;
  int64_t held_bytes_ = 0;
  int64_t spilled_bytes_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> spill_{nullptr, &std::fclose};
};

}  // namespace npuc
