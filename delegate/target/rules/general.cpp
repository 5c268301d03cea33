// Rules for every op: types, ranks and encodings.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ir/ops/weighted.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

constexpr int64_t kHighestRank = 5;
constexpr int kHighestRankOfCastToBool = 4;

int max_rank(const Candidate& c) { return find_support(c.label)->max_rank(c.arithmetic); }

Finding missing_op(const Candidate& c) { return found_if(find_support(c.label) == nullptr, "{}", c.label); }

Finding missing_kernel(const Candidate& c) {
  const std::string_view type =
      c.is_quantized() || c.arithmetic == Arithmetic::kFloat ? name_of(c.arithmetic) : name_of(c.data().dtype);
  return found_if(max_rank(c) == 0, "{} {}", type, c.label);
}

Finding excess_rank(const Candidate& c) {
  int64_t rank = 0;
  for (const ValueId id : c.tensors()) rank = std::max(rank, c.graph.type(id).rank());
  // A Gather is limited by the lower of its two ranks.
  if (c.label == "Gather" && rank <= kHighestRank) rank = std::min(c.input().rank(), c.output().rank());
  int limit = max_rank(c);
  // With no quantized kernel, the op will run in float.
  if (limit == 0 && c.is_quantized()) limit = find_support(c.label)->max_rank(Arithmetic::kFloat);
  if (c.label == "Cast" && c.output().dtype == DataType::kBool) limit = std::min(limit, kHighestRankOfCastToBool);
  return found_if(limit > 0 && rank > limit, "rank {}, and {} {} stops at {}", rank, name_of(c.arithmetic), c.label,
                  limit);
}

Finding empty_tensor(const Candidate& c) {
  for (const ValueId id : c.tensors()) {
    if (c.graph.type(id).elements() == 0) return fmt::format("shape {}", to_string(c.graph.shape(id)));
  }
  return std::nullopt;
}

Finding missing_fp16(const Candidate& c) {
  if (c.target.has_fp16) return std::nullopt;
  if (c.is_quantized()) {
    return found_if(find_support(c.label)->quantized_needs_fp16, "{} on {}, where even the quantized op uses fp16",
                    c.label, c.target.name);
  }
  return found_if(c.arithmetic == Arithmetic::kFloat || c.label == "Mod", "{} in float on {}", c.label, c.target.name);
}

Finding lone_conversion(const Candidate& c) {
  const bool is_whole =
      c.graph.is_input(c.node.input()) && c.graph.is_output(c.node.output()) && c.graph.sorted_nodes().size() == 1;
  return found_if(is_whole && !(c.input().encoding && c.output().encoding), "no other op");
}

bool is_product(const Candidate& c) { return ops::is_weighted(c.node.op) || c.node.op.is<ops::MatMul>(); }

bool may_have_many_scales(const Candidate& c, ValueId id) {
  return is_product(c) && c.is_quantized() && c.graph.constant(id) != nullptr && id != c.node.input(0);
}

Finding misplaced_scales(const Candidate& c) {
  for (const ValueId id : c.tensors()) {
    const std::optional<Encoding>& encoding = c.graph.encoding(id);
    if (encoding && !encoding->is_per_tensor() && !may_have_many_scales(c, id)) return to_string(*encoding);
  }
  return std::nullopt;
}

// HTP never reads the scale of an int32 bias.
Finding unusable_scale(const Candidate& c) {
  for (const ValueId id : c.tensors()) {
    const std::optional<Encoding>& encoding = c.graph.encoding(id);
    if (!encoding || encoding->dtype == DataType::kInt32) continue;
    for (const float scale : encoding->scale) {
      if (!std::isfinite(scale) || scale <= 0) return fmt::format("scale {}", scale);
    }
  }
  return std::nullopt;
}

bool is_weight(const Candidate& c, ValueId id) {
  return c.graph.constant(id) != nullptr || (is_product(c) && id == c.node.input(1));
}

Finding odd_activation_type(const Candidate& c) {
  for (const ValueId id : c.tensors()) {
    const std::optional<Encoding>& encoding = c.graph.encoding(id);
    if (!encoding || c.graph.constant(id) != nullptr) continue;
    if (encoding->bits != 8 && encoding->bits != 16) return fmt::format("{} bits", encoding->bits);
    if (encoding->dtype == DataType::kInt16 && !is_weight(c, id) && c.label != "Convert") return "int16";
  }
  return std::nullopt;
}

Finding mixed_widths(const Candidate& c) {
  if (!c.is_quantized() || c.label == "Convert") return std::nullopt;
  const TensorType* first = nullptr;
  for (const ValueId id : c.tensors()) {
    const TensorType& type = c.graph.type(id);
    if (!type.encoding || is_weight(c, id)) continue;
    if (first == nullptr) first = &type;
    if (size_of(type.dtype) != size_of(first->dtype)) {
      return fmt::format("{} and {}", name_of(first->dtype), name_of(type.dtype));
    }
  }
  return std::nullopt;
}

constexpr auto kGeneralRules = std::to_array<Rule>({
    {.id = "op",
     .requirement = "HTP has the op",
     .advice = "Build it from ops that HTP has, or cut the model there",
     .check = missing_op},
    {.id = "type",
     .requirement = "HTP has a kernel for the op's type",
     .advice = "Cast or quantize the operands to a type that the op takes",
     .check = missing_kernel},
    {.id = "rank",
     .requirement = "No tensor has a higher rank than the op's kernel takes",
     .advice = "Merge axes with a Reshape",
     .check = excess_rank,
     .remedy = Remedy::kLowerRank},
    {.id = "empty-tensor",
     .requirement = "No tensor is empty",
     .advice = "Remove the op, or pin the dimension to a size above 0",
     .check = empty_tensor},
    {.id = "fp16",
     .requirement = "Float arithmetic needs a target with fp16",
     .advice = "Quantize the op, or choose another target",
     .check = missing_fp16},
    {.id = "lone-conversion",
     .ops = "Convert",
     .requirement = "A Quantize or a Dequantize is not the whole graph",
     .advice = "Cut the model somewhere else",
     .check = lone_conversion},
    {.id = "per-tensor",
     .requirement = "Only the constant weight and bias of a quantized product have more than one scale",
     .advice = "Quantize this tensor with a single scale",
     .check = misplaced_scales},
    {.id = "scale",
     .requirement = "Every scale is finite and above 0",
     .advice = "Keep infinities, such as an attention mask's, out of the calibration",
     .check = unusable_scale},
    {.id = "activation-type",
     .requirement = "A quantized activation has 8 bits, or is uint16",
     .advice = "Quantize it to uint8 or uint16",
     .check = odd_activation_type},
    {.id = "activation-widths",
     .requirement = "An op's quantized activations have one width",
     .advice = "Requantize before or after the op",
     .check = mixed_widths},
});

}  // namespace

std::span<const Rule> general_rules() { return kGeneralRules; }

}  // namespace npuc
