#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"
#include "delegate/target/legality.h"

namespace npuc::trials {

struct Operand {
  TensorType type;
  bool is_constant = false;
};

Operand plain(DataType dtype, Shape shape);
Operand f32(Shape shape);
Operand quantized(const Encoding& encoding, Shape shape);
Operand u8(Shape shape);
Operand u16(Shape shape);
Operand constant(Operand operand);

// With a scale of 1 and the zero point in the middle.
Encoding symmetric(DataType dtype, int bits = 0);

// One node. Unless told otherwise, a float result has the encoding of the first operand.
struct Trial {
  Op op;
  std::vector<Operand> operands;
  std::string_view target = kDefaultTarget;
  std::optional<Encoding> result;
  bool is_whole_graph = false;

  std::vector<Violation> violations() const;
};

// Two nodes on either side of one limit.
struct Limit {
  std::string_view rule;
  Trial legal;
  Trial illegal;
  std::string_view found;  // Part of what the rule reports.
};

std::vector<Limit> general_limits();
std::vector<Limit> weighted_limits();
std::vector<Limit> spatial_limits();
std::vector<Limit> resize_limits();
std::vector<Limit> tensor_limits();

}  // namespace npuc::trials
