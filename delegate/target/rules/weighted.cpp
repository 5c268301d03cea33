// Rules for the weights and parameters of quantized products and norms.

#include "core/ir/ops/weighted.h"

#include <algorithm>
#include <array>

#include "core/support/text.h"
#include "delegate/target/legality.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

constexpr std::string_view kWeighted = "Conv ConvTranspose FullyConnected";
constexpr std::string_view kProducts = "Conv ConvTranspose FullyConnected MatMul";
constexpr int kFirstArchWithBlocks = 69;
constexpr int64_t kBlockMultiple = 8;

// Null unless the op runs quantized.
const Encoding* weight_encoding(const Candidate& c) {
  const std::optional<Encoding>& encoding = c.input(1).encoding;
  return c.is_quantized() && encoding ? &*encoding : nullptr;
}

bool is_3d(const Candidate& c) { return c.node.op.is_layout_bound() && c.input().rank() == 5; }

int64_t output_axis(const Candidate& c) {
  const int64_t rank = c.input(1).rank();
  if (const auto* product = c.node.op.get_if<ops::MatMul>()) return product->transpose_b ? rank - 2 : rank - 1;
  return ops::weight_axes(c.node.op, rank).output;
}

Finding scales_on_wrong_axis(const Candidate& c) {
  const Encoding* weight = weight_encoding(c);
  if (weight == nullptr || !weight->is_per_axis()) return std::nullopt;
  return found_if(weight->axis != output_axis(c), "{}", to_string(*weight));
}

Finding asymmetric_weight(const Candidate& c) {
  const Encoding* weight = weight_encoding(c);
  return found_if(weight != nullptr && !weight->is_per_tensor() && !weight->is_symmetric(),
                  "a zero point off the middle of the range");
}

Finding unsupported_wide_weight(const Candidate& c) {
  const Encoding* weight = weight_encoding(c);
  if (weight == nullptr || weight->bits <= 8) return std::nullopt;
  if (weight->bits > 16) return fmt::format("{} bits", weight->bits);
  if (c.arithmetic == Arithmetic::kQuantized8) return "8-bit activations";
  if (is_3d(c)) return "three spatial axes";
  return found_if(!has_16_bit_weights(c.target), "v{}", c.target.arch);
}

Finding narrow_3d_weight(const Candidate& c) {
  const Encoding* weight = weight_encoding(c);
  if (weight == nullptr) return std::nullopt;
  return found_if(is_3d(c) && weight->bits < 8, "{} bits", weight->bits);
}

Finding unsupported_blocks(const Candidate& c) {
  const Encoding* weight = weight_encoding(c);
  if (weight == nullptr || !weight->is_per_block()) return std::nullopt;
  if (c.label != "FullyConnected" && (c.label != "Conv" || is_3d(c))) return fmt::format("them in {}", c.label);
  if (c.arithmetic != Arithmetic::kQuantized16) return "8-bit activations";
  if (weight->axis != ops::weight_axes(c.node.op, c.input(1).rank()).input) return to_string(*weight);
  const int64_t channels = c.input(1).shape[*weight->axis];
  if (weight->block_size % kBlockMultiple != 0 || channels % weight->block_size != 0)
    return fmt::format("blocks of {} over {}", weight->block_size, count_of(channels, "channel"));
  if (c.label == "Conv") {
    const Shape kernel = ops::kernel_size(c.input(1).shape, c.node.op.is_channels_last());
    if (element_count(kernel) > 1) return fmt::format("a kernel of {}", to_string(kernel));
  }
  if (c.target.arch < kFirstArchWithBlocks) return fmt::format("v{}", c.target.arch);
  return found_if(!weight->expansion && !c.target.has_fp16, "float block scales on {}, which has no fp16",
                  c.target.name);
}

// Qualcomm's compiler hangs on a quantized FullyConnected that makes several results from one element.
Finding one_element_product(const Candidate& c) {
  return found_if(c.is_quantized() && c.input().elements() == 1 && c.output().elements() > 1, "one");
}

Finding variable_bias(const Candidate& c) {
  return found_if(c.is_quantized() && c.node.inputs.size() > 2 && !c.is_constant(2), "one computed at run time");
}

Finding wide_constant_on_the_left(const Candidate& c) {
  return found_if(c.is_quantized() && c.is_constant(0) && size_of(c.input().dtype) > 1, "{}", name_of(c.input().dtype));
}

Finding broadcast_at_rank_5(const Candidate& c) {
  const Shape& left = c.input(0).shape;
  const Shape& right = c.input(1).shape;
  if (std::max(left.size(), right.size()) != 5) return std::nullopt;
  return found_if(left.size() != right.size() || left[0] != right[0], "{} and {}", to_string(left), to_string(right));
}

Finding unsupported_norm_scale(const Candidate& c) {
  const Encoding* scale = weight_encoding(c);
  if (scale == nullptr || scale->dtype == DataType::kUInt8) return std::nullopt;
  const bool is_wide = scale->bits == 16 && c.arithmetic == Arithmetic::kQuantized16;
  bool legal = false;
  if (c.label == "InstanceNorm") {
    legal = scale->dtype == DataType::kInt8 || (is_wide && scale->dtype == DataType::kUInt16);
  } else {
    const bool has_wide_bias = c.node.inputs.size() > 2 && c.input(2).dtype == DataType::kUInt16;
    legal = is_wide && (has_wide_bias || (scale->is_symmetric() && has_16_bit_weights(c.target)));
  }
  return found_if(!legal, "{} with {} activations on v{}", name_of(scale->dtype), name_of(c.arithmetic), c.target.arch);
}

Finding wide_slope_off_last_axis(const Candidate& c) {
  const TensorType& slope = c.input(1);
  const bool is_wide = c.is_quantized() && size_of(slope.dtype) == 2;
  return found_if(is_wide && slope.rank() > 0 && slope.elements() != slope.shape.back(), "a slope of shape {}",
                  to_string(slope.shape));
}

constexpr auto kWeightedRules = std::to_array<Rule>({
    {.id = "weight-axis",
     .ops = kProducts,
     .requirement = "A weight's per-axis scales run along its output channels",
     .advice = "Quantize the weight per output channel, or per tensor",
     .check = scales_on_wrong_axis},
    {.id = "weight-symmetry",
     .ops = kProducts,
     .requirement = "A weight with several scales is symmetric",
     .advice = "Quantize the weight symmetrically, or per tensor",
     .check = asymmetric_weight},
    {.id = "weight-16-bit",
     .ops = kProducts,
     .requirement =
         "A weight of more than 8 bits has 16, and needs 16-bit activations, v73 and at most two spatial axes",
     .advice = "Quantize the weight to 8 bits",
     .check = unsupported_wide_weight},
    {.id = "weight-4-bit",
     .ops = "Conv ConvTranspose",
     .requirement = "A 3-D convolution's weight has at least 8 bits",
     .advice = "Quantize the weight to 8 bits",
     .check = narrow_3d_weight},
    {.id = "weight-blocks",
     .ops = kProducts,
     .requirement = "Blocks of a multiple of 8 divide the input channels of a 1 x 1 Conv or a FullyConnected, and "
                    "need 16-bit activations and v69",
     .advice = "Quantize the weight per output channel",
     .check = unsupported_blocks},
    {.id = "linear-input",
     .ops = "FullyConnected",
     .requirement = "A quantized FullyConnected with several results reads more than one element",
     .advice = "Use Mul and Add",
     .check = one_element_product},
    {.id = "bias-constant",
     .ops = kWeighted,
     .requirement = "A quantized bias is a constant",
     .advice = "Add it in an op of its own",
     .check = variable_bias},
    {.id = "matmul-constant",
     .ops = "MatMul",
     .requirement = "A quantized constant on the left of a MatMul has 8 bits",
     .advice = "Quantize it to uint8",
     .check = wide_constant_on_the_left},
    {.id = "matmul-rank",
     .ops = "MatMul",
     .requirement = "At rank 5, both operands have that rank and the same first axis",
     .advice = "Expand the smaller one first",
     .check = broadcast_at_rank_5,
     .remedy = Remedy::kLowerRank},
    {.id = "norm-scale",
     .ops = "InstanceNorm LayerNorm",
     .requirement = "A norm's quantized scale is uint8; InstanceNorm also takes int8, and both take some 16-bit scales "
                    "with 16-bit activations",
     .advice = "Quantize the scale to uint8",
     .check = unsupported_norm_scale},
    {.id = "prelu-slope",
     .ops = "PRelu",
     .requirement = "A 16-bit slope varies only along the last axis",
     .advice = "Quantize the slope to 8 bits",
     .check = wide_slope_off_last_axis},
});

}  // namespace

std::span<const Rule> weighted_rules() { return kWeightedRules; }

}  // namespace npuc
