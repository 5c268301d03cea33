#include "canonicalize/canonicalize.h"

#include <memory>

#include "canonicalize/rewrites.h"
#include "core/rewrite/views.h"
#include "quant/rewrites.h"

namespace npuc {
namespace {

constexpr int64_t kRoomForConstants = int64_t{1} << 28;

using Passes = std::vector<Pass>;

Passes operator+(Passes first, const Passes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Passes tidying(const CanonicalizeOptions& options) {
  const auto remove_copy = [keep = options.keep_io_copies](const Graph& graph, const Node& node) {
    return canonical::remove_copy(graph, node, keep);
  };
  const auto fold_constants = [room = std::make_shared<int64_t>(kRoomForConstants)](const Graph& graph,
                                                                                    const Node& node) {
    return canonical::fold_constants(graph, node, *room);
  };
  return Passes{
             rewrite_pass("fold-reinterpret", quant::fold_reinterpret, Pass::Role::kRequired),
             rewrite_pass("fold-qdq", quant::fold_qdq, Pass::Role::kRequired),
             rewrite_pass("remove-copies", remove_copy),
             rewrite_pass("remove-dq-q", quant::remove_redundant_convert),
         } +
         view_passes() +
         Passes{
             rewrite_pass("fold-constants", fold_constants),
             rewrite_pass("cast-as-encoding", quant::cast_as_encoding),
             rewrite_pass("remove-nan-guard", canonical::remove_nan_guard),
             rewrite_pass("scatter-to-concat", canonical::scatter_to_concat),
         };
}

// Whole patterns come before the folds that would take a piece of them.
Passes fusing() {
  return {
      rewrite_pass("fuse-activation", canonical::fuse_activation),
      rewrite_pass("fuse-layer-norm", canonical::fuse_layer_norm),
      rewrite_pass("fuse-channel-shuffle", canonical::fuse_channel_shuffle),
      rewrite_pass("matmul-to-linear", canonical::matmul_to_linear),
      rewrite_pass("remove-linear-views", canonical::remove_linear_views),
      rewrite_pass("fold-affine-after", canonical::fold_affine_after),
      rewrite_pass("fold-affine-before", canonical::fold_affine_before),
      rewrite_pass("fold-pad", canonical::fold_pad_into_conv),
      rewrite_pass("fuse-clamp", canonical::fuse_clamp),
  };
}

// This makes new Q/DQ pairs, which no fold may cross, so it waits until they have had their turn.
Passes spreading() { return {rewrite_pass("propagate-encodings", quant::propagate_encodings)}; }

Passes lifting() {
  return {
      rewrite_pass("dilate-kernel", canonical::dilate_kernel),
      rewrite_pass("ungroup-deconv", canonical::ungroup_deconv),
      rewrite_pass("even-deconv-3d", canonical::even_deconv_3d),
      rewrite_pass("batch-norm-to-conv", canonical::batch_norm_to_conv),
      rewrite_pass("split-max-pool-3d", canonical::split_max_pool_3d),
      rewrite_pass("expand-composites", canonical::expand_composite),
      rewrite_pass("lift-1d", canonical::lift_1d),
  };
}

Passes sweeping() { return {{"cancel-squeezes", canonical::cancel_squeezes}}; }

// These add views that would stop the sweep.
Passes reshaping(const CanonicalizeOptions& options) {
  const auto reduce_rank = [target = options.target](const Graph& graph, const Node& node) {
    return canonical::reduce_rank(graph, node, target);
  };
  return {rewrite_pass("move-axis-last", canonical::move_axis_last), rewrite_pass("reduce-rank", reduce_rank)};
}

}  // namespace

void canonicalize(Graph& graph, const CanonicalizeOptions& options, PassRunner& runner) {
  const Passes tidy = tidying(options);
  runner.settle(tidy, graph);
  runner.settle(tidy + fusing(), graph);
  runner.settle(tidy + fusing() + spreading(), graph);
  runner.settle(lifting() + tidy, graph);
  runner.run_once(sweeping(), graph);
  runner.settle(tidy + reshaping(options) + spreading(), graph);
}

std::vector<Pass> canonical_passes(const CanonicalizeOptions& options) {
  return tidying(options) + fusing() + spreading() + lifting() + sweeping() + reshaping(options);
}

}  // namespace npuc
