#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ir/op.h"
#include "core/ir/ops/bounds.h"
#include "core/ir/tensor.h"
#include "runtime/kernels/tuned/kernel.h"

namespace npuc::kernels {

struct Microkernels;

// What kernels are chosen for.
struct Host {
  const Microkernels* microkernels = nullptr;  // Null for the reference kernels alone.
  int threads = 1;
  bool is_short_of_memory = false;  // Then weights are not packed into forms several times their size.
};

// "auto", "reference" or an instruction set. Fails on another name, or on a set that this CPU does not have.
const Microkernels* find_microkernels(std::string_view name);
std::string_view name_of(const Host& host);

// Elementwise nodes that a product takes into its last step, in this order. The results keep their bits.
struct Followers {
  std::optional<Op> activation;  // Of floats.
  bool is_gate = false;          // The activation is a Sigmoid, and multiplies its own operand.

  // The other operand of an Add, which becomes the kernel's last input. It has the result's size, or is one row.
  std::optional<TensorType> addend;
  TensorType sum;
  ops::Bounds clamp;  // Of a float sum.
};

struct Request {
  Op op;
  Signature signature;
  std::vector<std::optional<Tensor>> constants;  // For each input, if it is known now.
};

// Whether the op, on floats, can be the activation of Followers.
bool is_activation(const Op& op);

// A Conv, ConvTranspose or FullyConnected with its followers, or null if there is no such kernel.
std::unique_ptr<Kernel> choose_followed_kernel(const Request& request, const Followers& followers, const Host& host);

// A tuned kernel if there is one for the op with these types, or else the reference.
std::unique_ptr<Kernel> choose_kernel(const Request& request, const Host& host);

// Rounds float32 values to half precision. Its input may be its output.
std::unique_ptr<Kernel> halving_kernel(int64_t count, const Host& host);

}  // namespace npuc::kernels
