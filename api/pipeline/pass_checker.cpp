#include "api/pipeline/pass_checker.h"

#include <algorithm>
#include <cmath>

#include "api/pipeline/seeded_input.h"
#include "core/ir/footprint.h"
#include "core/rewrite/tensor_views.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "delegate/delegate.h"
#include "runtime/kernels/evaluate.h"

namespace npuc {
namespace {

constexpr float kFloatTolerance = 1e-3F;

Tensor as_real(const Tensor& tensor) {
  return tensor.type.encoding ? Tensor::of(tensor.type.shape, tensor.to_floats()) : tensor;
}

Tensor in_user_layout(const Tensor& tensor, const Origin& origin) {
  const Tensor real = as_real(tensor);
  return {{real.type.dtype, origin.shape},
          origin.permutation.empty() ? real.data : transposed(real, inverse(origin.permutation)).data};
}

// What a tensor of this type should hold, given the user's tensor. Nothing if one is real and the other bare integers.
std::optional<Tensor> expected_as(const TensorType& type, const Tensor& user, const Ints& permutation) {
  if (is_float(type.real().dtype) != is_float(user.type.dtype) || user.type.elements() != type.elements())
    return std::nullopt;
  Tensor laid_out{{user.type.dtype, permutation.empty() ? type.shape : permuted(type.shape, inverse(permutation))},
                  user.data};
  if (!permutation.empty()) laid_out = transposed(laid_out, permutation);
  if (laid_out.type == type) return laid_out;
  return is_float(user.type.dtype) ? Tensor::from_floats(type, laid_out.to_floats())
                                   : Tensor::from_integers(type, laid_out.to_integers());
}

// How the two differ, if by more than is allowed. They have one type.
std::optional<std::string> difference(const Tensor& expected, const Tensor& actual) {
  if (!is_float(actual.type.dtype)) {
    const Ints wanted = expected.to_integers();
    const Ints found = actual.to_integers();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool close = actual.type.encoding ? std::abs(wanted[i] - found[i]) <= 1 : wanted[i] == found[i];
      if (!close) return fmt::format("element {} was stored as {} and now is {}", i, wanted[i], found[i]);
    }
    return std::nullopt;
  }
  const std::vector<float> wanted = expected.to_floats();
  const std::vector<float> found = actual.to_floats();
  float range = 1e-3F;  // A tensor that should be all zero is left with rounding noise.
  for (const float value : wanted) range = std::isfinite(value) ? std::max(range, std::abs(value)) : range;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = wanted[i] == found[i] || (!std::isfinite(wanted[i]) && !std::isfinite(found[i]));
    if (!same && !(std::abs(wanted[i] - found[i]) <= kFloatTolerance * range))
      return fmt::format("element {} was {} and now is {}", i, wanted[i], found[i]);
  }
  return std::nullopt;
}

void require_same(const Pass& pass, const std::string& name, const Tensor& expected, const Tensor& actual) {
  if (const std::optional<std::string> found = difference(expected, actual)) {
    fail("{}: the pass {} changed {}: {}. This is a fault of npuc{}", spelled::on("verify"), pass.name, quote(name),
         *found, pass.is_optional() ? fmt::format("; {} avoids it", spelled::word("disabled_passes", pass.name)) : "");
  }
}

std::vector<Tensor> evaluate(const Graph& graph, const Node& node, const std::vector<Tensor>& values) {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs)
    inputs.push_back(graph.constant(input) != nullptr ? *graph.constant(input) : values[index_of(input)]);
  try {
    return kernels::evaluate(node.op, inputs, graph.signature(node).outputs);
  } catch (const Error& error) {
    fail("{} cannot run this model on seeded input: {}: {}", spelled::on("verify"), describe(node), error.what());
  }
}

}  // namespace

PassChecker::PassChecker(const Graph& graph, const MemoryLimit& limit) {
  const int64_t needed = 3 * activation_bytes(graph);  // Before, after, and in the other layout.
  require(needed <= limit.bytes(), "{} holds every tensor at once, and so needs about {}", spelled::on("verify"),
          limit.shortfall(needed));
  // If the seeded integers fail as indices or divisors, retry with 0 and then with 1.
  for (const int64_t next : {0, 1}) {
    try {
      run(graph, nullptr);
      return;
    } catch (const Error&) {
      index_ = next;
    }
  }
  run(graph, nullptr);
}

void PassChecker::check(const Pass& pass, const Graph& graph) {
  run(graph, pass.may_change_values() ? nullptr : &pass);
}

void PassChecker::run(const Graph& source, const Pass* pass) {
  if (pass == nullptr) inner_.clear();
  const Graph graph = lower_plainly(source).graph;
  std::vector<Tensor> values(graph.value_count());
  for (const Port& port : graph.inputs())
    values[index_of(port.value)] = seeded_input(port.name, graph.type(port.value), index_);

  const auto settle = [&](Tensor& result, const std::vector<Origin>& origins) {
    const Tensor computed = result;
    for (const Origin& origin : origins) {
      if (pass == nullptr) {
        // Where a Quantize has the same name on both sides, this takes the tensor before it.
        if (!inner_.contains(origin.name)) inner_.emplace(origin.name, in_user_layout(computed, origin));
      } else if (const auto known = inner_.find(origin.name); known != inner_.end()) {
        if (std::optional<Tensor> expected = expected_as(computed.type, known->second, origin.permutation)) {
          require_same(*pass, origin.name, *expected, computed);
          result = std::move(*expected);
        }
      }
    }
  };
  for (const NodeId id : graph.sorted_nodes()) {
    const Node& node = graph.node(id);
    std::vector<Tensor> results = evaluate(graph, node, values);
    for (size_t i = 0; i < results.size(); ++i) {
      settle(results[i], graph.origins(node.output(i)));
      values[index_of(node.output(i))] = std::move(results[i]);
    }
  }
  for (const Port& port : graph.outputs()) {
    const Tensor& result = values[index_of(port.value)];
    if (pass == nullptr) outputs_[port.name] = result;
    if (pass != nullptr) require_same(*pass, port.name, outputs_.at(port.name), result);
  }
}

}  // namespace npuc
