// Rules for the geometry of convolutions, pools and samplers.

#include <algorithm>
#include <array>
#include <utility>

#include "core/ir/ops/checks.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

constexpr std::string_view kPools = "AveragePool LpPool MaxPool";

ops::Image image_of(const Candidate& c, const TensorType& type) {
  return ops::Image::of(type, c.node.op.is_channels_last());
}

Finding dilated_if(bool forbidden, const ops::Window& window) {
  if (!forbidden || !window.is_dilated()) return std::nullopt;
  return fmt::format("dilations {}", to_string(window.dilations));
}

// A convolution with one input channel and one output channel counts as depthwise too.
bool is_depthwise(const Candidate& c) {
  const auto& conv = c.op<ops::Conv>();
  return conv.window.rank() < 3 && conv.groups == image_of(c, c.input()).channels &&
         conv.groups == image_of(c, c.output()).channels;
}

Finding one_spatial_axis(const Candidate& c) { return found_if(c.input().rank() == 3, "one"); }

Finding dilated_3d_conv(const Candidate& c) { return dilated_if(c.input().rank() == 5, c.op<ops::Conv>().window); }

Finding dilated_strided_groups(const Candidate& c) {
  const auto& conv = c.op<ops::Conv>();
  const bool is_grouped =
      is_depthwise(c) || (conv.groups > 1 && conv.window.rank() < 3 && c.arithmetic == Arithmetic::kQuantized16);
  return dilated_if(is_grouped && std::ranges::max(conv.window.strides) > 1, conv.window);
}

Finding one_tap_depthwise(const Candidate& c) {
  if (!is_depthwise(c) || c.op<ops::Conv>().groups == 1) return std::nullopt;
  const TensorType& weight = c.input(1);
  if (element_count(ops::kernel_size(weight.shape, c.node.op.is_channels_last())) != 1) return std::nullopt;
  if (c.arithmetic == Arithmetic::kQuantized8) return found_if(c.target.arch < 73, "one tap on v{}", c.target.arch);
  return found_if(c.arithmetic == Arithmetic::kQuantized16, "one tap at 16 bits");
}

Finding float_padding_past_kernel(const Candidate& c) {
  if (c.arithmetic != Arithmetic::kFloat) return std::nullopt;
  const auto& conv = c.op<ops::Conv>();
  const Shape kernel = ops::kernel_size(c.input(1).shape, conv.channels_last);
  for (int64_t axis = 0; axis < conv.window.rank(); ++axis) {
    const int64_t pad = std::max(conv.window.pads_begin[axis], conv.window.pads_end[axis]);
    const int64_t extent = conv.window.extent(axis, kernel[axis]);
    if (pad >= extent && extent > 1) return fmt::format("a pad of {} beside a kernel that spans {}", pad, extent);
  }
  return std::nullopt;
}

Finding dilated_transposed_conv(const Candidate& c) { return dilated_if(true, c.op<ops::ConvTranspose>().window); }

Finding excess_output_padding(const Candidate& c) {
  const auto& conv = c.op<ops::ConvTranspose>();
  for (int64_t axis = 0; axis < conv.window.rank(); ++axis) {
    const int64_t extra = conv.output_padding[axis];
    if (extra > conv.window.pads_end[axis] || extra >= conv.window.strides[axis]) {
      return fmt::format("output padding {} with end pads {} and strides {}", to_string(conv.output_padding),
                         to_string(conv.window.pads_end), to_string(conv.window.strides));
    }
  }
  return std::nullopt;
}

Finding unsupported_transposed_groups(const Candidate& c) {
  const int64_t groups = c.op<ops::ConvTranspose>().groups;
  if (groups == 1) return std::nullopt;
  if (c.input().rank() == 5) return fmt::format("{} groups in 3-D", groups);
  const std::optional<Encoding>& weight = c.input(1).encoding;
  return found_if(weight && !weight->is_per_tensor(), "{} groups with per-axis scales", groups);
}

Finding uneven_3d_transposed_conv(const Candidate& c) {
  const ops::Window& window = c.op<ops::ConvTranspose>().window;
  if (window.rank() != 3) return std::nullopt;
  if (window.strides[1] != window.strides[2]) return fmt::format("strides {}", to_string(window.strides));
  return found_if(window.pads_begin[0] != window.pads_begin[1], "leading pads {}", to_string(window.pads_begin));
}

Finding dilated_pool(const Candidate& c) { return dilated_if(true, c.op<ops::Pool>().window); }

Finding pool_indices(const Candidate& c) { return found_if(c.node.outputs.size() > 1, "an Indices output"); }

// Checks only the padding that an average does not count. In the emitted ONNX, padding that counts is a separate Pad.
Finding unusual_uncounted_padding(const Candidate& c) {
  const auto& pool = c.op<ops::Pool>();
  if (!c.is_quantized() || pool.window.is_dilated()) return std::nullopt;
  Shape sizes = image_of(c, c.input()).spatial;
  ops::Window uncounted = pool.window_without_ceil_mode(sizes);
  for (int64_t axis = 0; pool.count_include_pad && axis < uncounted.rank(); ++axis) {
    sizes[axis] += std::exchange(uncounted.pads_begin[axis], 0) + pool.window.pads_end[axis];
    uncounted.pads_end[axis] -= pool.window.pads_end[axis];
  }
  for (int64_t axis = 0; uncounted.is_padded() && axis < uncounted.rank(); ++axis) {
    const int64_t kernel = pool.kernel[axis];
    const int64_t stride = uncounted.strides[axis];
    const int64_t before = uncounted.pads_begin[axis];
    const int64_t after = uncounted.pads_end[axis];
    const bool is_same = before == (kernel - 1) / 2 && after == kernel / 2 && stride <= 2;
    const bool only_fills_up = before == 0 && after < stride && stride > 1;
    if (sizes[axis] >= kernel && (is_same || only_fills_up)) continue;
    return fmt::format("pads of {} and {} with a kernel of {}, stride {} and size {}", before, after, kernel, stride,
                       sizes[axis]);
  }
  return std::nullopt;
}

Finding high_pool_power(const Candidate& c) { return found_if(c.op<ops::Pool>().p > 2, "p = {}", c.op<ops::Pool>().p); }

Finding unsupported_grid_mode(const Candidate& c) {
  const ops::Interpolation mode = c.op<ops::GridSample>().mode;
  return found_if(mode == ops::Interpolation::kCubic, "mode {}", name_of(mode));
}

Finding unsupported_roi_mode(const Candidate& c) {
  const auto& align = c.op<ops::RoiAlign>();
  if (align.maximum) return "mode max";
  return found_if(align.sampling_ratio == 0 && c.is_quantized(), "sampling_ratio 0");
}

constexpr auto kSpatialRules = std::to_array<Rule>({
    {.id = "spatial-axes",
     .ops = "Conv ConvTranspose AveragePool LpPool MaxPool",
     .requirement = "A convolution or a pool has two or three spatial axes",
     .advice = "Leave the pass that adds the second axis enabled",
     .check = one_spatial_axis},
    {.id = "conv3d-dilation",
     .ops = "Conv",
     .requirement = "A 3-D convolution is not dilated",
     .advice = "Make the weight a constant, so that the gaps can go into the kernel",
     .check = dilated_3d_conv},
    {.id = "depthwise-dilation",
     .ops = "Conv",
     .requirement = "A depthwise or 16-bit grouped convolution is not both strided and dilated",
     .advice = "Make the weight a constant, so that the gaps can go into the kernel",
     .check = dilated_strided_groups},
    {.id = "depthwise-taps",
     .ops = "Conv",
     .requirement = "A depthwise kernel has more than one tap at 8 bits before v73, and always at 16 bits",
     .advice = "Make the weight a constant, so that the kernel can be lengthened",
     .check = one_tap_depthwise},
    {.id = "conv-padding",
     .ops = "Conv",
     .requirement = "A float convolution's padding is narrower than its kernel, unless that is 1 wide",
     .advice = "Pad in an op of its own",
     .check = float_padding_past_kernel,
     .remedy = Remedy::kWorkaround},
    {.id = "transposed-dilation",
     .ops = "ConvTranspose",
     .requirement = "A transposed convolution is not dilated",
     .advice = "Make the weight a constant, so that the gaps can go into the kernel",
     .check = dilated_transposed_conv},
    {.id = "transposed-output-padding",
     .ops = "ConvTranspose",
     .requirement = "Output padding is at most the end padding, and less than the stride",
     .advice = "Make the weight a constant, so that the kernel can be lengthened instead",
     .check = excess_output_padding},
    {.id = "transposed-groups",
     .ops = "ConvTranspose",
     .requirement = "A grouped transposed convolution is 2-D, and its weight has a single scale",
     .advice = "Quantize the weight per tensor, or use one op for each group",
     .check = unsupported_transposed_groups},
    {.id = "transposed-3d",
     .ops = "ConvTranspose",
     .requirement = "In 3-D, a transposed convolution has one stride for height and width, and one leading pad for "
                    "depth and height",
     .advice = "Give two axes the same stride",
     .check = uneven_3d_transposed_conv,
     .remedy = Remedy::kWorkaround},
    {.id = "pool-dilation",
     .ops = kPools,
     .requirement = "A pool is not dilated",
     .advice = "Use dilation 1, or pool over strided Slices",
     .check = dilated_pool},
    {.id = "pool-indices",
     .ops = "MaxPool",
     .requirement = "A max-pool gives only values",
     .advice = "Drop the Indices output",
     .check = pool_indices},
    {.id = "pool-padding",
     .ops = "AveragePool",
     .requirement = "Where a quantized average does not count its padding, the kernel fits the input, and the padding "
                    "is half the kernel at a stride of 1 or 2, or only fills up the last stride",
     .advice = "Set count_include_pad, or keep the op in float",
     .check = unusual_uncounted_padding,
     .remedy = Remedy::kWorkaround},
    {.id = "pool-power",
     .ops = "LpPool",
     .requirement = "An Lp pool has p = 1 or 2",
     .advice = "Build it from Pow and AveragePool",
     .check = high_pool_power},
    {.id = "grid-sample-mode",
     .ops = "GridSample",
     .requirement = "GridSample is linear or nearest",
     .advice = "Use linear sampling",
     .check = unsupported_grid_mode},
    {.id = "roi-align-mode",
     .ops = "RoiAlign",
     .requirement = "RoiAlign averages its samples, and if it is quantized their number is fixed",
     .advice = "Use mode avg with a sampling_ratio above 0",
     .check = unsupported_roi_mode},
});

}  // namespace

std::span<const Rule> spatial_rules() { return kSpatialRules; }

}  // namespace npuc
