#include "core/ir/ops/normalization.h"

#include <algorithm>

#include "core/ir/ops/reduction.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Function = ops::Unary::Kind;
using Kind = Builder::Kind;

constexpr float kEpsilon = 1e-5F;

int64_t channels_of(const NodeView& node) {
  require(node.rank() >= 2, "the input has rank {} and needs 2 or more", node.rank());
  return node.shape()[1];
}

ValueId mean_over(Builder& b, ValueId x, const Ints& axes) {
  return b.add(ops::Reduce{ops::Reduce::Kind::kMean, axes}, {x});
}

Results import_batch_norm(NodeView& node, Builder& b) {
  node.ignore({"momentum", "is_test", "spatial"});
  require(!node.flag("training_mode") && !node.has_output(1),
          "it is in training mode; export the model in evaluation mode");
  Values inputs = node.inputs();
  if (node.rank() == 1) inputs[0] = b.reshape(inputs[0], {node.shape()[0], 1});
  return b.reshape(b.add(ops::BatchNorm{node.real("epsilon", kEpsilon)}, inputs), node.shape());
}

Results import_instance_norm(NodeView& node, Builder& b) {
  return b.add(ops::GroupNorm{channels_of(node), node.real("epsilon", kEpsilon)}, node.inputs());
}

Results import_group_norm(NodeView& node, Builder& b) {
  node.ignore({"stash_type"});
  const int64_t channels = channels_of(node);
  const auto groups = node.get<int64_t>("num_groups");
  Values inputs = node.inputs();
  for (ValueId& parameter : std::span(inputs).subspan(1)) {
    // Opset 18 has a scale and a bias for each group.
    if (groups < 1 || b.elements(parameter) != groups || channels % groups != 0 || channels == groups) continue;
    parameter = b.reshape(b.expand(b.reshape(parameter, {groups, 1}), {groups, channels / groups}), {channels});
  }
  return b.add(ops::GroupNorm{groups, node.real("epsilon", kEpsilon)}, inputs);
}

// The mean and the inverse deviation, which training reads.
Values statistics(Builder& b, ValueId x, const ops::LayerNorm& norm) {
  const Ints all = identity_permutation(b.rank(x));
  const Ints axes(all.begin() + norm.axis, all.end());
  const ValueId mean = mean_over(b, x, axes);
  const ValueId centered = norm.rms ? x : b.binary(Kind::kSub, x, mean);
  const ValueId variance = mean_over(b, b.binary(Kind::kMul, centered, centered), axes);
  return {mean, b.unary(Function::kReciprocal, b.unary(Function::kSqrt, b.binary(Kind::kAdd, variance, norm.epsilon)))};
}

Importer layer_norm(bool rms) {
  return [rms](NodeView& node, Builder& b) -> Results {
    node.ignore({"stash_type"});
    const ops::LayerNorm norm{node.axis(-1), node.real("epsilon", kEpsilon), rms};
    Values results = {b.add(norm, node.inputs())};
    // An RMS norm gives the type of its scale, and statistics are float32 whatever the input is.
    const ElementType type = node.type(rms ? 1 : 0);
    if (node.output_count() == 1) return {results[0], type};
    const Values extras = statistics(b, node.input(), norm);
    results.insert(results.end(), extras.begin() + (rms ? 1 : 0), extras.end());
    return {results, {type, ElementType::kFloat32, ElementType::kFloat32}};
  };
}

// Input, skip, scale, the norm's bias unless it is RMS, and a bias of the sum. The fourth output is that sum.
Importer skip_layer_norm(bool rms) {
  return [rms](NodeView& node, Builder& b) -> Results {
    const ValueId x = node.input(0);
    ValueId sum = b.binary(Kind::kAdd, x, node.input(1));
    if (const std::optional<ValueId> bias = node.optional_input(rms ? 3 : 4)) sum = b.binary(Kind::kAdd, sum, *bias);
    Values inputs = {sum, node.input(2)};
    if (!rms && node.has_input(3)) inputs.push_back(node.input(3));
    const ops::LayerNorm norm{b.rank(sum) - 1, node.real("epsilon", 1e-12F), rms};
    const ValueId result = b.add(norm, inputs);
    const Values extras = statistics(b, sum, norm);
    return {Values{result, extras[0], extras[1], sum}, {node.type(), ElementType::kFloat32, ElementType::kFloat32}};
  };
}

Results import_mean_variance_norm(NodeView& node, Builder& b) {
  Ints axes = node.ints("axes", {0, 2, 3});
  if (node.opset() < 9) axes = node.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  axes = normalized_axes(axes, node.rank());
  std::sort(axes.begin(), axes.end());
  const ValueId centered = b.binary(Kind::kSub, node.input(), mean_over(b, node.input(), axes));
  if (!node.flag("normalize_variance", true)) return centered;
  const ValueId deviation = b.unary(Function::kSqrt, mean_over(b, b.binary(Kind::kMul, centered, centered), axes));
  return b.binary(Kind::kDiv, centered, b.binary(Kind::kAdd, deviation, 1e-9));
}

Results import_lrn(NodeView& node, Builder& b) {
  const ops::Lrn lrn{node.get<int64_t>("size"), node.real("alpha", 1e-4F), node.real("beta", 0.75F),
                     node.real("bias", 1)};
  return b.add(lrn, {node.input()});
}

}  // namespace

void add_normalization_importers(Importers& table) {
  table["BatchNormalization"] = import_batch_norm;
  table["InstanceNormalization"] = import_instance_norm;
  table["GroupNormalization"] = import_group_norm;
  table["LayerNormalization"] = layer_norm(false);
  table["RMSNormalization"] = table["SimplifiedLayerNormalization"] = layer_norm(true);
  table["com.microsoft.SkipLayerNormalization"] = skip_layer_norm(false);
  table["com.microsoft.SkipSimplifiedLayerNormalization"] = skip_layer_norm(true);
  table["MeanVarianceNormalization"] = import_mean_variance_norm;
  table["LRN"] = import_lrn;
  table["LpNormalization"] = [](NodeView& node, Builder& b) {
    return b.add(ops::LpNorm{node.axis(-1), node.integer("p", 2)}, {node.input()});
  };
}

}  // namespace npuc::frontend
