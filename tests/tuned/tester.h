#pragma once

#include <random>
#include <set>

#include <gtest/gtest.h>

#include "runtime/kernels/tuned/choose.h"

namespace npuc::kernels {

inline constexpr DataType kActivationTypes[] = {DataType::kFloat32, DataType::kUInt8, DataType::kUInt16,
                                                DataType::kInt8, DataType::kInt16};

inline constexpr const char* kInstructionSets[] = {
    "portable", "avx2", "avxvnni", "avx512", "avx512vnni", "avx512vnni_emulated", "neon", "neondot"};

// Holds the tuned kernels of one instruction set to the reference. A set that this CPU lacks is skipped.
class Tuned : public testing::TestWithParam<const char*> {
 public:
  static std::string name_of_set(const testing::TestParamInfo<const char*>& instance) { return instance.param; }

 protected:
  void SetUp() override;

  int64_t pick(int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random_); }
  bool chance(int64_t one_in) { return pick(1, one_in) == 1; }

  // A quantized type has any scale, often a power of two so that there are ties, and often an extreme zero point.
  TensorType type_of(DataType dtype, Shape shape);

  // Stored integers over their whole range, with many at its ends; or floats around 0.
  Tensor filled(const TensorType& type);
  Tensor tensor(DataType dtype, Shape shape) { return filled(type_of(dtype, std::move(shape))); }

  // Inputs from `first_constant` on are constants. The output gets an encoding that spans most of its real values.
  void check(const Op& op, const std::vector<Tensor>& inputs, DataType output, size_t first_constant = 1);

  // Quantized results must be the reference's bits. So must floats, unless the op sums or takes an exponential.
  void check(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output, size_t first_constant = 1);

  // What the kernel for one thread gives. All inputs but the first are constants.
  Tensor result_of(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output);

  // Fails unless some kernel that was checked has a name that starts so.
  void expect_covered(std::initializer_list<std::string_view> prefixes) const;

  const Microkernels* microkernels_ = nullptr;
  bool may_be_reference_ = false;

 private:
  std::mt19937_64 random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
  std::set<std::string> kernels_;
};

}  // namespace npuc::kernels
