// Softmax and LayerNorm over the last axes.
#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/reduction.h"
#include "runtime/kernels/evaluate.h"
#include "runtime/kernels/tuned/makers.h"

namespace npuc::kernels::tuned {
namespace {

// A double holds the sum of this many squares of 16-bit values exactly.
constexpr int64_t kLongestRow = int64_t{1} << 21;

// See RowSoftmax. A term that is no normal float would be slow to multiply, and changes no result.
std::vector<uint16_t> halves_of_terms(float scale) {
  std::vector<uint16_t> halves(512);
  for (int32_t i = 0; i < 256; ++i) {
    const float term = softmax_term(-i, scale);
    const uint32_t bits = std::isnormal(term) ? std::bit_cast<uint32_t>(term) : 0;
    halves[i] = bits & 0xFFFF;
    halves[256 + i] = bits >> 16;
  }
  return halves;
}

class RowKernel final : public Kernel {
 public:
  // With no gamma, it is a Softmax.
  RowKernel(const RowNorm& norm, std::vector<float> gamma, std::vector<float> beta, Extent extent, const Host& host)
      : Kernel(kernel_name(gamma.empty() ? "softmax" : "norm", norm.output, host)),
        isa_(*host.microkernels),
        gamma_(std::move(gamma)),
        beta_(std::move(beta)),
        norm_(norm),
        length_(extent.length),
        split_(Split::of(extent.rows, 4 * length_, host)) {
    norm_.gamma = gamma_.data();
    norm_.beta = beta_.data();
    if (gamma_.empty() && norm.input.width == Width::kByte) terms_ = halves_of_terms(norm.input.scale);
    tasks_ = split_.tasks();
    scratch_bytes_ = (length_ + 2 * isa_.columns) * size_of(DataType::kFloat32);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t from_stride = length_ * bytes_of(norm_.input);
    const int64_t to_stride = length_ * bytes_of(norm_.output);
    const Source from{at.inputs[0] + split_.begin(task) * from_stride, from_stride};
    const Target to{at.outputs[0] + split_.begin(task) * to_stride, to_stride};
    const Extent extent{split_.count(task), length_};
    auto* line = reinterpret_cast<float*>(scratch);
    gamma_.empty()
        ? isa_.softmax({norm_.input, norm_.output, terms_.empty() ? nullptr : terms_.data()}, from, to, extent, line)
        : isa_.normalize(norm_, from, to, extent, line);
  }

 private:
  const Microkernels& isa_;
  std::vector<float> gamma_;
  std::vector<float> beta_;
  std::vector<uint16_t> terms_;
  RowNorm norm_;
  int64_t length_;
  Split split_;
};

// The real values of a constant that is the same for every row, or nothing.
std::vector<float> row_parameter(const std::optional<Tensor>& constant, const Shape& row) {
  if (!constant || !broadcasts_to(constant->type.shape, row)) return {};
  const Tensor reals = Tensor::of(constant->type.shape, constant->to_floats());
  const TensorType expanded{DataType::kFloat32, row};
  return evaluate(ops::Expand{row}, {&reals, 1}, {&expanded, 1})[0].to_floats();
}

}  // namespace

std::unique_ptr<Kernel> make_rowwise(const Request& request, const Host& host) {
  const auto* softmax = request.op.get_if<ops::Softmax>();
  const auto* norm = request.op.get_if<ops::LayerNorm>();
  if (norm == nullptr && (softmax == nullptr || softmax->log)) return nullptr;
  const TensorType& data = request.signature.inputs[0];
  const std::optional<Format> input = format_of(data);
  const std::optional<Format> output = format_of(request.signature.outputs[0]);
  if (!input || !output || (input->width == Width::kFloat) != (output->width == Width::kFloat)) return nullptr;

  const int64_t axis = norm != nullptr ? norm->axis : softmax->axis;
  Shape row = data.shape;
  std::fill_n(row.begin(), axis, 1);
  const Extent extent{data.elements() / element_count(row), element_count(row)};
  if (extent.length > kLongestRow) return nullptr;
  if (norm == nullptr) {
    if (extent.length != data.shape[axis]) return nullptr;
    return std::make_unique<RowKernel>(RowNorm{*input, *output}, std::vector<float>(), std::vector<float>(), extent,
                                       host);
  }

  std::vector<float> gamma = row_parameter(request.constants[1], row);
  std::vector<float> beta =
      request.constants.size() > 2 ? row_parameter(request.constants[2], row) : std::vector<float>(extent.length);
  if (gamma.empty() || beta.empty()) return nullptr;
  return std::make_unique<RowKernel>(RowNorm{*input, *output, !norm->rms, norm->epsilon}, std::move(gamma),
                                     std::move(beta), extent, host);
}

}  // namespace npuc::kernels::tuned
