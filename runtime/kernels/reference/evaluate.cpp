#include "runtime/kernels/evaluate.h"

#include <algorithm>
#include <deque>

#include "runtime/kernels/quantized.h"
#include "runtime/kernels/reference/elements.h"
#include "runtime/kernels/reference/table.h"

namespace npuc::kernels {
namespace {

using reference::Call;

const reference::Kernels& all_kernels() {
  using namespace reference;
  static const Kernels kKernels = [] {
    Kernels kernels;
    for (const auto add : {add_conversion, add_unary, add_binary, add_indexing, add_movement, add_normalization,
                           add_pool, add_reduction, add_softmax, add_resize, add_sampling, add_stft, add_weighted}) {
      add(kernels);
    }
    return kernels;
  }();
  return kKernels;
}

template <class View>
bool any_encoded(std::span<const View> views) {
  return std::any_of(views.begin(), views.end(), [](const View& view) { return view.type->encoding.has_value(); });
}

// Whether dequantizing, selecting and quantizing would give back the stored values.
bool moves_stored_values(const Op& op, const Call& call) {
  const TensorType& result = *call.output().type;
  if (!op.selects_values() || !has_plain_encoding(result)) return false;
  const auto data = op.all_inputs_alike() ? call.inputs : call.inputs.first(1);
  return std::all_of(data.begin(), data.end(),
                     [&](const InputView& input) { return input.type->encoding == result.encoding; });
}

// DQ, the float kernel, Q.
void run_literally(const Op& op, const Call& call) {
  std::deque<TensorType> types;
  std::deque<std::vector<float>> floats;
  const auto stand_in = [&](const TensorType& type) {
    return OutputView{&types.emplace_back(type.real()),
                      reinterpret_cast<std::byte*>(floats.emplace_back(type.elements()).data())};
  };

  std::vector<InputView> inputs(call.inputs.begin(), call.inputs.end());
  for (InputView& input : inputs) {
    if (!input.type->encoding) continue;
    const OutputView real = stand_in(*input.type);
    reference::dequantize(input, real.as<float>());
    input = {real.type, real.data};
  }
  std::vector<OutputView> outputs(call.outputs.begin(), call.outputs.end());
  for (OutputView& output : outputs) {
    if (output.type->encoding) output = stand_in(*output.type);
  }

  all_kernels().plain(op, {inputs, outputs, any_encoded(call.outputs)});

  for (size_t i = 0; i < outputs.size(); ++i) {
    if (call.output(i).type->encoding) reference::quantize(outputs[i].as<float>(), call.output(i));
  }
}

}  // namespace

Signature reference::Call::signature() const {
  Signature result;
  for (const InputView& view : inputs) result.inputs.push_back(*view.type);
  for (const OutputView& view : outputs) result.outputs.push_back(*view.type);
  return result;
}

bool has_reference_kernel(const Op& op) { return all_kernels().plain.contains(op); }

void evaluate_into(const Op& op, std::span<const InputView> inputs, std::span<const OutputView> outputs) {
  require(!op.is_layout_bound() || op.is_channels_last(), "internal error: {} runs only with its channels last",
          op.label());
  if (std::all_of(outputs.begin(), outputs.end(), [](const OutputView& view) { return view.type->elements() == 0; })) {
    return;
  }
  const reference::Kernels& kernels = all_kernels();
  const Call call{inputs, outputs};
  if ((!any_encoded(inputs) && !any_encoded(outputs)) || op.is_on_stored_values() || moves_stored_values(op, call)) {
    kernels.plain(op, call);
    return;
  }
  const bool plain_ends = has_plain_encoding(*inputs[0].type) && has_plain_encoding(*outputs[0].type);
  if (plain_ends && kernels.integer.contains(op) && kernels.integer(op, call)) return;
  run_literally(op, call);
}

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> inputs, std::span<const TensorType> outputs) {
  std::vector<InputView> input_views;
  for (const Tensor& input : inputs) input_views.push_back({&input.type, input.data.data()});
  std::vector<MutableBuffer> buffers;
  std::vector<OutputView> output_views;
  for (const TensorType& type : outputs) output_views.push_back({&type, buffers.emplace_back(type.bytes()).data()});

  evaluate_into(op, input_views, output_views);

  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs.size(); ++i) results.push_back({outputs[i], std::move(buffers[i]).freeze()});
  return results;
}

}  // namespace npuc::kernels
