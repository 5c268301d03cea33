#pragma once

#include "core/ir/op.h"

// Ops that work along axes. A reduced axis stays, with size 1; dropping it is a Reshape.
namespace npuc::ops {

// As ONNX's Reduce ops, empty sets included. Max and Min also take bool; the kinds from L2 on take floats only.
struct Reduce {
  enum class Kind : uint8_t { kSum, kMean, kMax, kMin, kProd, kL1, kSumSquare, kL2, kLogSum, kLogSumExp };
  static constexpr std::string_view kName = "Reduce";

  Kind kind = Kind::kSum;
  Ints axes;  // Ascending. If there are none, each element is a set of its own.

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<Reduce> follow(const AxisChange& change, Operands operands) const;
  std::string_view label() const;
};
std::span<const std::string_view> enum_names(Reduce::Kind);

// ArgMax or ArgMin.
struct ArgReduce {
  static constexpr std::string_view kName = "ArgReduce";

  int64_t axis = 0;
  bool largest = true;
  bool last_index = false;  // Picks the last of several equal elements, rather than the first.
  DataType index_type = DataType::kInt64;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<ArgReduce> follow(const AxisChange& change, Operands operands) const;
  std::string_view label() const { return largest ? "ArgMax" : "ArgMin"; }
  std::string qnn_name(const Signature& /*unused*/) const { return largest ? "Argmax" : "Argmin"; }
};

// Gives sorted values and their indices. Of equal elements the first comes first.
struct TopK {
  static constexpr std::string_view kName = "TopK";

  int64_t axis = 0;
  int64_t k = 1;
  bool largest = true;
  DataType index_type = DataType::kInt64;

  void fields(Fields& field);
  Types infer(Operands operands) const;
};

struct CumSum {
  static constexpr std::string_view kName = "CumSum";

  int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<CumSum> follow(const AxisChange& change, Operands operands) const;
  std::string qnn_name(const Signature& /*unused*/) const { return "CumulativeSum"; }
};

// Softmax or LogSoftmax over one axis.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";

  int64_t axis = 0;
  bool log = false;

  void fields(Fields& field);
  Types infer(Operands operands) const;
  std::optional<Softmax> follow(const AxisChange& change, Operands operands) const;
  std::string_view label() const { return log ? "LogSoftmax" : "Softmax"; }
};

}  // namespace npuc::ops
