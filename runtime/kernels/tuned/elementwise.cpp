#include "core/ir/ops/elementwise.h"

#include <algorithm>

#include "core/ir/ops/conversion.h"
#include "runtime/kernels/tuned/shortcut.h"
#include "runtime/kernels/tuned/strided_loop.h"
#include "runtime/kernels/tuned/table.h"

namespace npuc::kernels::tuned {
namespace {

class MapKernel final : public Kernel {
 public:
  MapKernel(const Map& map, const char* name, int64_t count, const Host& host)
      : Kernel(kernel_name(name, map.output, host)),
        isa_(*host.microkernels),
        map_(map),
        split_(Split::of(count, 1, host)) {
    tasks_ = split_.tasks();
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    const int64_t first = split_.begin(task);
    isa_.map(map_, {at.inputs[0] + first * bytes_of(map_.input), 0}, {at.outputs[0] + first * bytes_of(map_.output), 0},
             {1, split_.count(task)});
  }

 private:
  const Microkernels& isa_;
  Map map_;
  Split split_;
};

// An operand of a Binary. A constant of any encoding can be one, as floats.
struct Operand {
  Format format;
  Shape shape;
  std::optional<Tensor> floats;
  size_t slot = 0;

  LoopOperand in_loop() const { return {shape, bytes_of(format)}; }

  static std::optional<Operand> of(const Request& request, size_t slot) {
    const TensorType& type = request.signature.inputs[slot];
    if (const std::optional<Format> format = format_of(type)) return Operand{*format, type.shape, std::nullopt, slot};
    const std::optional<Tensor>& constant = request.constants[slot];
    if (!constant || !type.encoding) return std::nullopt;
    return Operand{{}, type.shape, Tensor::of(type.shape, constant->to_floats())};
  }
};

class CombineKernel final : public Kernel {
 public:
  // The last operand is the result.
  CombineKernel(Combine::Kind kind, const std::array<Operand, 3>& operands, const Host& host)
      : Kernel(kernel_name("binary", operands[2].format, host)),
        isa_(*host.microkernels),
        floats_{operands[0].floats, operands[1].floats},
        slots_{operands[0].slot, operands[1].slot},
        loop_(broadcast_axes(std::array{operands[0].in_loop(), operands[1].in_loop(), operands[2].in_loop()}), host),
        combine_{kind,
                 operands[0].format,
                 operands[1].format,
                 operands[2].format,
                 loop_.length().strides[0] == 0,
                 loop_.length().strides[1] == 0} {
    combine_.shortcut = find_shortcut(combine_, element_count(operands[2].shape), isa_);
    tasks_ = loop_.tasks();
  }

  void run(const Addresses& at, int64_t task, std::byte* /*scratch*/) const override {
    const LoopAxis::Offsets& strides = loop_.rows().strides;
    loop_.for_each(task, [&](const LoopAxis::Offsets& offsets, Extent extent) {
      const auto source = [&](size_t i) {
        const std::optional<Tensor>& floats = floats_[i];
        return Source{(floats ? floats->data.data() : at.inputs[slots_[i]]) + offsets[i], strides[i]};
      };
      isa_.combine(combine_, source(0), source(1), {at.outputs[0] + offsets[2], strides[2]}, extent);
    });
  }

 private:
  const Microkernels& isa_;
  std::array<std::optional<Tensor>, 2> floats_;
  std::array<size_t, 2> slots_;
  StridedLoop loop_;
  Combine combine_;
};

std::unique_ptr<Kernel> make_unary(const Request& request, const Host& host) {
  std::optional<Map> map = map_of(request.op);
  const std::optional<Format> input = format_of(request.signature.inputs[0]);
  const std::optional<Format> output = format_of(request.signature.outputs[0]);
  if (!map || !input || !output) return nullptr;
  if (map->kind > Map::Kind::kLeakyRelu && (input->width != Width::kFloat || output->width != Width::kFloat))
    return nullptr;
  map->input = *input;
  map->output = *output;
  return make_map(*map, map->kind == Map::Kind::kConvert ? "convert" : "unary", request.signature.outputs[0].elements(),
                  host);
}

std::unique_ptr<Kernel> make_binary(const Request& request, const Host& host) {
  using From = ops::Binary::Kind;
  using To = Combine::Kind;
  static constexpr auto kKinds = std::to_array<std::pair<From, To>>({{From::kAdd, To::kAdd},
                                                                     {From::kSub, To::kSub},
                                                                     {From::kMul, To::kMul},
                                                                     {From::kDiv, To::kDiv},
                                                                     {From::kMax, To::kMax},
                                                                     {From::kMin, To::kMin},
                                                                     {From::kPrelu, To::kPrelu}});
  const From kind = request.op.get<ops::Binary>().kind;
  const std::optional<Tensor>& second = request.constants[1];
  const bool is_square = kind == From::kPow && second && second->type.elements() == 1 && second->to_floats()[0] == 2;
  const auto* found = std::ranges::find(kKinds, is_square ? From::kMul : kind, &std::pair<From, To>::first);
  const TensorType& result = request.signature.outputs[0];
  const std::optional<Operand> a = Operand::of(request, 0);
  const std::optional<Operand> b = Operand::of(request, is_square ? 0 : 1);
  const std::optional<Format> output = format_of(result);
  if (found == kKinds.end() || !a || !b || !output) return nullptr;
  const bool on_floats = a->format.width == Width::kFloat && !a->floats && output->width == Width::kFloat;
  if (kind == From::kMul && on_floats && second && second->type.elements() == 1) {
    return make_map({.kind = Map::Kind::kScale, .alpha = second->to_floats()[0]}, "binary", result.elements(), host);
  }
  return std::make_unique<CombineKernel>(found->second, std::array{*a, *b, Operand{*output, result.shape}}, host);
}

std::unique_ptr<Kernel> make_table(const Request& request, const Host& host) {
  const TensorType& result = request.signature.outputs[0];
  if (!can_be_tabulated(request.op, result)) return nullptr;
  std::optional<size_t> varying;
  std::vector<Tensor> operands;
  for (size_t slot = 0; slot < request.constants.size(); ++slot) {
    const TensorType& type = request.signature.inputs[slot];
    const std::optional<Tensor>& constant = request.constants[slot];
    if (constant && type.elements() == 1) {
      operands.push_back(*constant);
      continue;
    }
    if (varying || !can_index_table(type)) return nullptr;
    varying = slot;
    operands.push_back(every_stored_value(type));
  }
  if (!varying) return nullptr;
  return table_kernel(tabulate(request.op, std::move(operands), result), *varying, result.elements(), host);
}

}  // namespace

std::optional<Map> map_of(const Op& op) {
  if (op.is<ops::Convert>()) return Map{};
  if (const auto* clamp = op.get_if<ops::Clamp>()) {
    return Map{.kind = Map::Kind::kClamp, .alpha = clamp->bounds.min, .beta = clamp->bounds.max};
  }
  const auto* unary = op.get_if<ops::Unary>();
  if (unary == nullptr) return std::nullopt;
  using From = ops::Unary::Kind;
  using To = Map::Kind;
  static constexpr auto kKinds = std::to_array<std::pair<From, To>>({{From::kLeakyRelu, To::kLeakyRelu},
                                                                     {From::kHardSigmoid, To::kHardSigmoid},
                                                                     {From::kHardSwish, To::kHardSwish},
                                                                     {From::kSigmoid, To::kSigmoid},
                                                                     {From::kTanh, To::kTanh},
                                                                     {From::kGelu, To::kGelu},
                                                                     {From::kGeluTanh, To::kGeluTanh},
                                                                     {From::kErf, To::kErf},
                                                                     {From::kExp, To::kExp},
                                                                     {From::kLog, To::kLog},
                                                                     {From::kSqrt, To::kSqrt},
                                                                     {From::kReciprocal, To::kReciprocal},
                                                                     {From::kAbs, To::kAbs},
                                                                     {From::kNeg, To::kNeg}});
  for (const auto& [from, to] : kKinds) {
    if (from == unary->kind) return Map{.kind = to, .alpha = unary->alpha, .beta = unary->beta};
  }
  return std::nullopt;
}

std::unique_ptr<Kernel> make_map(const Map& map, const char* name, int64_t count, const Host& host) {
  return std::make_unique<MapKernel>(map, name, count, host);
}

// A table of bytes is looked up a vector at a time. A larger one is slower than a little arithmetic.
std::unique_ptr<Kernel> make_elementwise(const Request& request, const Host& host) {
  if (!request.op.is_elementwise()) return nullptr;
  const bool on_bytes =
      size_of(request.signature.inputs[0].dtype) == 1 && size_of(request.signature.outputs[0].dtype) == 1;
  std::unique_ptr<Kernel> kernel = on_bytes ? make_table(request, host) : nullptr;
  if (!kernel) kernel = request.op.is<ops::Binary>() ? make_binary(request, host) : make_unary(request, host);
  return kernel || on_bytes ? std::move(kernel) : make_table(request, host);
}

}  // namespace npuc::kernels::tuned
