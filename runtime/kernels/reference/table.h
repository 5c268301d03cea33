#pragma once

#include <span>

#include "core/ir/op_table.h"
#include "runtime/kernels/views.h"

namespace npuc::kernels::reference {

// At least one output has elements.
struct Call {
  std::span<const InputView> inputs;
  std::span<const OutputView> outputs;
  bool fixed_order = false;  // The floats will be quantized, so their bits must not depend on the machine.

  const InputView& input(size_t index = 0) const { return inputs[index]; }
  const OutputView& output(size_t index = 0) const { return outputs[index]; }
  Signature signature() const;
};

struct Kernels {
  // For every op. These see encodings only where the op just moves stored values.
  OpTable<void(const Call&)> plain;

  // For the ops that have an integer form. Each returns false, having written nothing, if the encodings do not suit it.
  OpTable<bool(const Call&)> integer;
};

// One for each file.
void add_conversion(Kernels& kernels);
void add_unary(Kernels& kernels);
void add_binary(Kernels& kernels);
void add_indexing(Kernels& kernels);
void add_movement(Kernels& kernels);
void add_normalization(Kernels& kernels);
void add_pool(Kernels& kernels);
void add_reduction(Kernels& kernels);
void add_softmax(Kernels& kernels);
void add_resize(Kernels& kernels);
void add_sampling(Kernels& kernels);
void add_stft(Kernels& kernels);
void add_weighted(Kernels& kernels);

}  // namespace npuc::kernels::reference
