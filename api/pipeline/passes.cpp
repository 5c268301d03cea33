#include "api/pipeline/passes.h"

#include <memory>
#include <set>

#include "api/pipeline/edges.h"
#include "canonicalize/rewrites.h"
#include "core/ir/cpu_layers.h"
#include "core/rewrite/views.h"
#include "delegate/delegate.h"
#include "delegate/legalize/rewrites.h"
#include "delegate/rewrites.h"
#include "delegate/speed/speed.h"
#include "delegate/workarounds/workaround.h"
#include "quant/calibrate/preparation.h"
#include "quant/rewrites.h"
#include "quant/unsigned_activations.h"

// Declares a workaround where it is listed, so that a new one takes a single line.
#define NPUC_WORKAROUND(function)        \
  [] {                                   \
    extern const Workaround& function(); \
    return &function();                  \
  }()

namespace npuc {
namespace {

using List = std::vector<Pass>;
using enum Pass::Role;

List operator+(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A rewrite with its last argument given.
template <class Given, class Taken>
Rewrite with(Given given, RewriteResult (*rewrite)(const Graph&, const Node&, Taken)) {
  return [=](const Graph& graph, const Node& node) { return rewrite(graph, node, given); };
}

List tidying(const PassOptions& options) {
  constexpr int64_t kRoomForConstants = int64_t{1} << 28;
  const auto fold_constants = [room = std::make_shared<int64_t>(kRoomForConstants)](const Graph& graph,
                                                                                    const Node& node) {
    return canonical::fold_constants(graph, node, *room);
  };
  return List{
             rewrite_pass("fold-reinterpret", quant::fold_reinterpret, kRequired),
             rewrite_pass("fold-qdq", quant::fold_qdq, kRequired),
             rewrite_pass("remove-copies", with(options.keep_io_copies, canonical::remove_copy)),
             rewrite_pass("remove-dq-q", quant::remove_redundant_convert),
         } +
         view_passes() +
         List{
             rewrite_pass("fold-constants", fold_constants),
             rewrite_pass("cast-as-encoding", quant::cast_as_encoding),
             rewrite_pass("remove-nan-guard", canonical::remove_nan_guard),
             rewrite_pass("scatter-to-concat", canonical::scatter_to_concat),
         };
}

}  // namespace

// These change the inputs and outputs, so --verify cannot compare across them, as with repairs.
void Passes::adapt_edges(Graph& graph) {
  const List edges = {
      {"channels-last-io",
       [&](Graph& current, Report& /*unused*/) { return make_edges_channels_last(current, options_.channels_last); },
       kRepair},
      {"int32-io", [&](Graph& current, Report& /*unused*/) { return options_.int32_io && make_edges_int32(current); },
       kRepair},
  };
  runner_.run_once(edges, graph);
}

void Passes::canonicalize(Graph& graph) {
  const List tidy = tidying(options_);
  runner_.settle(tidy, graph);

  // Whole patterns come before the folds that would take a piece of them.
  const List fusing = {
      rewrite_pass("fuse-activation", canonical::fuse_activation),
      rewrite_pass("fuse-layer-norm", canonical::fuse_layer_norm),
      rewrite_pass("fuse-softmax", canonical::fuse_softmax),
      rewrite_pass("fuse-pool-pad", canonical::fuse_pad_into_pool),
      rewrite_pass("fuse-channel-shuffle", canonical::fuse_channel_shuffle),
      rewrite_pass("matmul-to-linear", canonical::matmul_to_linear),
      rewrite_pass("remove-linear-views", canonical::remove_linear_views),
      rewrite_pass("fold-affine-after", canonical::fold_affine_after),
      rewrite_pass("fold-affine-before", canonical::fold_affine_before),
      rewrite_pass("fold-pad", canonical::fold_pad_into_conv),
      rewrite_pass("fuse-clamp", canonical::fuse_clamp),
  };
  runner_.settle(tidy + fusing, graph);

  // This makes new Q/DQ pairs, which no fold may cross, so it waits until they have had their turn.
  const List spreading = {rewrite_pass("propagate-encodings", quant::propagate_encodings)};
  runner_.settle(tidy + fusing + spreading, graph);

  const List lifting = {
      rewrite_pass("dilate-kernel", canonical::dilate_kernel),
      rewrite_pass("ungroup-deconv", canonical::ungroup_deconv),
      rewrite_pass("even-deconv-3d", canonical::even_deconv_3d),
      rewrite_pass("batch-norm-to-conv", delegate::batch_norm_to_conv),
      rewrite_pass("split-max-pool-3d", delegate::split_max_pool_3d),
      rewrite_pass("expand-composites", delegate::expand_composite),
      rewrite_pass("expand-float-mod", with(options_.target, delegate::expand_float_mod)),
      rewrite_pass("move-bool-as-bytes", delegate::move_bool_as_bytes),
      rewrite_pass("lift-1d", canonical::lift_1d),
  };
  runner_.settle(lifting + tidy, graph);
  runner_.run({"cancel-squeezes", canonical::cancel_squeezes}, graph);

  // These add Reshapes and Transposes, which would keep the Squeezes from cancelling.
  const List reshaping = {
      rewrite_pass("move-axis-last", delegate::move_axis_last),
      rewrite_pass("reduce-rank", with(options_.target, delegate::reduce_rank)),
  };
  runner_.settle(tidy + reshaping + spreading, graph);
}

void Passes::prepare_for_calibration(Graph& graph, const calibrate::Preparation& preparation) {
  const List preparing = {
      rewrite_pass("ungroup-deconv", with(preparation, calibrate::ungroup_quantized_deconv)),
      rewrite_pass("integer-arithmetic", with(preparation, calibrate::compute_in_integers)),
      rewrite_pass("tabulate-angles", with(preparation, calibrate::tabulate_angles), kOptionalRepair),
      rewrite_pass("add-bias", with(preparation, calibrate::add_zero_bias)),
      {"clamp-masks",
       [&](Graph& current, Report& report) { return calibrate::clamp_masks(current, report, preparation); },
       kOptionalRepair},
      {"smooth-outliers",
       [&](Graph& current, Report& report) { return calibrate::smooth_outliers(current, report, preparation); }},
  };
  runner_.run_once(preparing, graph);
}

void Passes::legalize_encodings(Graph& graph) {
  const Pass merge = rewrite_pass("merge-duplicates", merge_duplicates, kRequired);
  const Pass fold = rewrite_pass("fold-constant-converts", quant::fold_constant_convert, kRequired);
  const List encodings = {
      {"encodings-to-edges", quant::move_encodings_to_edges, kRepair},
      rewrite_pass("encode-exact-constants", quant::encode_exact_constants),
      rewrite_pass("split-mixed-ops", quant::split_mixed_op, kRequired),
      {"unsigned-activations", quant::make_activations_unsigned, kRequired},
      merge,
      fold,
      rewrite_pass("split-requantizing-views", quant::split_requantizing_view, kRequired),
      merge,
      fold,
      rewrite_pass("match-widths", quant::match_widths, kRequired),
      rewrite_pass("move-slope-last", quant::move_slope_last),
      rewrite_pass("fold-constant-views", fold_constant_view, kRequired),
      rewrite_pass("fixed-output", quant::repair_fixed_output, kRepair),
      rewrite_pass("keys-first", speed::put_keys_first_before_repair),
      rewrite_pass("narrow-operand", with(options_.target, quant::repair_wide_operand), kRepair),
      rewrite_pass("symmetric-operand", quant::repair_asymmetric_operand, kRepair),
  };
  runner_.run_once(encodings, graph);

  // After all that may change an input's scale.
  if (options_.encodes_biases) runner_.run(rewrite_pass("bias", quant::encode_float_bias, kRepair), graph);
  runner_.run_once(List{rewrite_pass("bias", quant::repair_bias, kRepair), merge, fold}, graph);
  quant::name_quantized_copies(graph);

  if (options_.quantize_io) runner_.run({"quantize-io", make_edges_quantized, kRepair}, graph);
}

namespace workarounds {

// Each runs once, so it comes after those whose results it may have to mend.
static std::vector<const Workaround*> in_order() {
  return {
      // Weights
      NPUC_WORKAROUND(flatten_block_scales),
      NPUC_WORKAROUND(whole_blocks),
      NPUC_WORKAROUND(odd_scales_in_float),
      NPUC_WORKAROUND(signed_weight),
      NPUC_WORKAROUND(widen_weight),
      NPUC_WORKAROUND(spread_weight),
      NPUC_WORKAROUND(raise_weight_scale),
      NPUC_WORKAROUND(large_gain_in_float),

      // Ops that become other ops
      NPUC_WORKAROUND(pad_by_joining),
      NPUC_WORKAROUND(resize_by_gathering),
      NPUC_WORKAROUND(resize_by_products),
      NPUC_WORKAROUND(log_softmax_of_one),
      NPUC_WORKAROUND(rising_hard_sigmoid),
      NPUC_WORKAROUND(gather_rows),
      NPUC_WORKAROUND(double_unit_axis),
      NPUC_WORKAROUND(scatter_sum_in_float),
      NPUC_WORKAROUND(integer_mod),
      NPUC_WORKAROUND(compare_with_zero),
      NPUC_WORKAROUND(even_deconv_strides),
      NPUC_WORKAROUND(cancel_output_padding),
      NPUC_WORKAROUND(pad_before_conv),
      NPUC_WORKAROUND(pad_before_pool),
      NPUC_WORKAROUND(pool_without_ceil_mode),
      NPUC_WORKAROUND(short_kernels),
      NPUC_WORKAROUND(drop_depth_stride),
      NPUC_WORKAROUND(stride_by_slicing),

      // Shapes, types and the order of operands
      NPUC_WORKAROUND(norm_over_image),
      NPUC_WORKAROUND(rms_norm_at_rank_3),
      NPUC_WORKAROUND(norm_in_float),
      NPUC_WORKAROUND(softplus_by_parts),
      NPUC_WORKAROUND(flatten_indices),
      NPUC_WORKAROUND(wrap_indices),
      NPUC_WORKAROUND(int64_through_int32),
      NPUC_WORKAROUND(reduce_long_axes_only),
      NPUC_WORKAROUND(trim_slope),
      NPUC_WORKAROUND(prelu_on_matrix),
      NPUC_WORKAROUND(addend_first),
      NPUC_WORKAROUND(signed_second_operand),
      NPUC_WORKAROUND(slice_before_transpose),
      NPUC_WORKAROUND(quarter_by_striding),
      NPUC_WORKAROUND(convert_before_pad),
      NPUC_WORKAROUND(pad_last_axis_alone),

      // Ranges
      NPUC_WORKAROUND(fp16_mask),
      NPUC_WORKAROUND(unfuse_epsilon),
      NPUC_WORKAROUND(fp16_epsilon),
      NPUC_WORKAROUND(scale_large_divisor),
      NPUC_WORKAROUND(spread_constant),
      NPUC_WORKAROUND(convert_before_concat),

      // Ops that must not merge with their neighbours
      NPUC_WORKAROUND(drop_max_of_itself),
      NPUC_WORKAROUND(fence_gate),
      NPUC_WORKAROUND(fence_linear),
      NPUC_WORKAROUND(fence_crop),
      NPUC_WORKAROUND(fence_convert),
      NPUC_WORKAROUND(fence_cast),
      NPUC_WORKAROUND(fence_transposed_output),
      NPUC_WORKAROUND(clip_as_max_and_min),
      NPUC_WORKAROUND(min_bound_first),
      NPUC_WORKAROUND(keep_lone_op_in_float),
  };
}

}  // namespace workarounds

void Passes::work_around(Graph& graph) {
  for (const Workaround* workaround : workarounds::in_order())
    runner_.run(workaround->for_target(options_.target), graph);
}

void Passes::place(Graph& graph) {
  const auto pin = [&](Graph& current, Report& report) {
    const bool has_pinned = pin_cpu_layers(current);
    return npuc::place(current, options_.target, report) || has_pinned;
  };
  runner_.run({"place", pin, kRequired}, graph);
}

void Passes::speed_up(Graph& graph) {
  const Target& target = options_.target;
  const auto fold_time = [&](Graph& current, Report& report) {
    return speed::time_into_rows(current, report, target, options_.speed.rows);
  };
  const auto split_heads = [&](speed::Draft& draft, const Node& node) {
    return speed::split_heads(draft, node, options_.speed.splits_all_heads);
  };
  const List speed = {
      speed::speed_pass("integer-norms", speed::integer_norm, target),
      speed::speed_pass("shuffle-into-weights", speed::shuffle_into_weights, target),
      speed::speed_pass("shuffle-as-conv", speed::shuffle_as_conv, target),
      speed::speed_pass("group-queries", speed::group_queries, target),
      speed::speed_pass("keep-queries-grouped", speed::keep_queries_grouped, target),
      speed::speed_pass("keys-first", speed::put_keys_first, target),
      speed::speed_pass("split-heads", split_heads, target),
      {"time-into-rows", fold_time},
      speed::speed_pass("lift-channels-last", speed::lift_channels_last, target),
      speed::speed_pass("elu-channels-last", speed::elu_channels_last, target),
  };
  bool changed = false;
  for (const Pass& pass : speed) changed = runner_.run(pass, graph) || changed;
  if (changed) work_around(graph);
}

void Passes::lay_out(Graph& graph) {
  const std::vector<const Workaround*> applied = workarounds::in_order();
  for (auto last = applied.rbegin(); last != applied.rend(); ++last) {
    if ((*last)->undo != nullptr) runner_.run((*last)->for_host(), graph);
  }
  const Target& target = options_.target;
  const List layout =
      List{
          rewrite_pass("widen-transposes", delegate::widen_transpose),
          rewrite_pass("channels-last", delegate::to_channels_last, kRequired),
      } +
      view_passes() +
      List{
          {"cancel-transposes",
           [&](Graph& current, Report& /*unused*/) { return delegate::cancel_transposes(current, target); }},
          rewrite_pass("transposes-as-reshapes", delegate::transpose_as_reshape),
          {"narrow-int64", [&](Graph& current, Report& /*unused*/) { return delegate::narrow_int64(current, target); },
           kRequired},
      } +
      view_passes();
  runner_.run_once(layout, graph);
  place(graph);  // The Transposes and Casts that were added.
}

std::vector<Pass> all_passes() {
  Report ignored;
  List listed;
  PassRunner runner = PassRunner::listing(ignored, listed);
  Passes passes({.target = find_target(kDefaultTarget), .quantize_io = true}, runner);
  Graph none;
  passes.adapt_edges(none);
  passes.canonicalize(none);
  passes.prepare_for_calibration(none, {});
  passes.legalize_encodings(none);
  passes.work_around(none);
  passes.place(none);
  passes.speed_up(none);
  passes.lay_out(none);
  std::set<std::string_view> seen;
  std::erase_if(listed, [&](const Pass& pass) { return !seen.insert(pass.name).second; });
  for (Pass& pass : listed) pass.run = nullptr;  // It captures locals that end here.
  return listed;
}

std::vector<std::string> speed_passes() {
  Report ignored;
  List listed;
  PassRunner runner = PassRunner::listing(ignored, listed);
  Graph none;
  Passes({.target = find_target(kDefaultTarget)}, runner).speed_up(none);
  std::vector<std::string> names;
  for (const Pass& pass : listed) names.emplace_back(pass.name);
  return names;
}

}  // namespace npuc
