#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"
#include "delegate/target/target.h"

namespace npuc {

// Which pass can bring a node within a rule that it breaks.
enum class Remedy : uint8_t { kNone, kLowerRank, kWorkaround };

struct Violation {
  std::string_view rule;         // "pool-dilation"
  std::string_view requirement;  // "A pool is not dilated"
  std::string found;             // "dilations [2,2]"
  std::string_view advice;       // What the user could change.
  Remedy remedy = Remedy::kNone;
};

// Every rule that the node breaks; none if it may run on the NPU. A layout-bound op may be in either form, with the
// same verdict. int64 tensors are judged as the int32 that the delegate will make of them.
std::vector<Violation> violations(const Target& target, const Graph& graph, const Node& node);

inline bool is_legal(const Target& target, const Graph& graph, const Node& node) {
  return violations(target, graph, node).empty();
}

// Whether the node breaks at least one rule, and every rule that it breaks has a workaround.
bool needs_workaround(const Target& target, const Graph& graph, const Node& node);

inline bool has_16_bit_weights(const Target& target) { return target.arch >= 73; }

// Whether the node is quantized, and HTP has its op in float but not at that width.
bool has_only_a_float_kernel(const Graph& graph, const Node& node);

// "[pool-dilation] A pool is not dilated; found dilations [2,2]. <advice>"
std::string to_string(const Violation& violation);

}  // namespace npuc
