#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace npuc::kernels {

// Where a node's tensors are in one run. No output overlaps an input.
struct Addresses {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
};

// A node made ready to run: everything that does not depend on the data has been worked out. It is cut into tasks,
// which may run in any order and at once. A kernel with more than one task neither fails nor allocates.
class Kernel {
 public:
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // `scratch` has scratch_bytes(), is aligned to a cache line, and holds what an earlier task left.
  virtual void run(const Addresses& at, int64_t task, std::byte* scratch) const = 0;

  // The packed weights that it holds. Other kernels may hold the same.
  virtual std::vector<std::span<const std::byte>> packed_weights() const { return {}; }

  const std::string& name() const { return name_; }
  int64_t tasks() const { return tasks_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

 protected:
  explicit Kernel(std::string name) : name_(std::move(name)) {}

  std::string name_;
  int64_t tasks_ = 1;
  int64_t scratch_bytes_ = 0;
};

}  // namespace npuc::kernels
