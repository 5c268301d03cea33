#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ir/op.h"
#include "core/ir/tensor.h"
#include "runtime/kernels/tuned/kernel.h"

namespace npuc::kernels {

struct Microkernels;

// What kernels are chosen for.
struct Host {
  const Microkernels* microkernels = nullptr;  // Null for the reference kernels alone.
  int threads = 1;
};

// "auto", "reference" or an instruction set. Fails on another name, or on a set that this CPU does not have.
const Microkernels* find_microkernels(std::string_view name);
std::string_view name_of(const Host& host);

struct Request {
  Op op;
  Signature signature;
  std::vector<std::optional<Tensor>> constants;  // For each input, if it is known now.
};

// A tuned kernel if there is one for the op with these types, or else the reference.
std::unique_ptr<Kernel> choose_kernel(const Request& request, const Host& host);

// Rounds float32 values to half precision. Its input may be its output.
std::unique_ptr<Kernel> halving_kernel(int64_t count, const Host& host);

}  // namespace npuc::kernels
