// A product of two activations. A task stages some rows of one matrix, and packs the other a stripe at a time.
#include <algorithm>

#include "core/ir/ops/weighted.h"
#include "core/support/checked.h"
#include "runtime/kernels/tuned/product_form.h"
#include "runtime/kernels/tuned/strided_loop.h"

namespace npuc::kernels::tuned {
namespace {

// So that the sum of a column of 16-bit values fits int32.
constexpr int64_t kDeepest = 32767;
constexpr int32_t kByteMiddle = 128;
constexpr int64_t kStagedBytes = 192 << 10;

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const ops::MatMul& op, const Signature& signature, const ProductTypes& types, const ProductForm& form,
               const Format& b, const Host& host)
      : Kernel(product_name("matmul", types, form, host)),
        isa_(*host.microkernels),
        gemm_(form.kernel(isa_)),
        op_(op),
        types_(types),
        form_(form),
        packing_{b, form.is_wide(), form.two_planes, -form.staged_zero},
        a_matrices_(broadcast_matrices(signature.inputs[0].shape, signature.outputs[0].shape)),
        b_matrices_(broadcast_matrices(signature.inputs[1].shape, signature.outputs[0].shape)),
        depth_(signature.inputs[0].shape.end()[op.transpose_a ? -2 : -1]),
        columns_(signature.outputs[0].shape.back()) {
    const int64_t steps = ceil_div(depth_, form.step_inputs());
    runs_ = form.cut({{.steps = static_cast<int32_t>(steps)}});
    const Staging& staging = form.staging;
    is_staged_ = op.transpose_a || staging.from_bytes != staging.to_bytes || staging.flip != staging.shift ||
                 depth_ % form.step_inputs() != 0;
    if (form.has_quads()) row_factor_ = kByteMiddle - b.zero;
    row_bytes_ = 4 * steps;
    split(signature.outputs[0].shape.end()[-2], host);
    for (int64_t row = 0; row < rows_.per_task; ++row) {
      data_offsets_.push_back(row * row_bytes_);
      output_offsets_.push_back(row * columns_ * bytes_of(types.epilogue.product));
    }
    const auto aligned = [](int64_t bytes) { return round_up(bytes, MutableBuffer::kAlignment); };
    panel_offset_ = is_staged_ ? aligned(rows_.per_task * row_bytes_) : 0;
    panel_bytes_ = aligned(isa_.columns * (kHeadBytes + row_bytes_ * (form.two_planes ? 2 : 1)));
    terms_offset_ = panel_offset_ + gemm_.panels * panel_bytes_;
    transposed_offset_ = terms_offset_ + aligned(4 * rows_.per_task);
    scratch_bytes_ = transposed_offset_ + 4 * depth_ * std::max(isa_.columns, op.transpose_a ? rows_.per_task : 0);
  }

  void run(const Addresses& at, int64_t task, std::byte* scratch) const override {
    const int64_t panel_share = task % panels_.tasks();
    const int64_t row_share = task / panels_.tasks() % rows_.tasks();
    const int64_t matrix = task / panels_.tasks() / rows_.tasks();
    const int64_t first_row = rows_.begin(row_share);
    const std::byte* a = at.inputs[0] + a_matrices_[matrix] * rows_.items * depth_ * bytes_of(types_.data);
    const std::byte* b = at.inputs[1] + b_matrices_[matrix] * depth_ * columns_ * bytes_of(packing_.format);
    std::byte* panel = scratch + panel_offset_;
    Gemm gemm{.data = staged(a, first_row, rows_.count(row_share), scratch),
              .data_offsets = data_offsets_.data(),
              .output_offsets = output_offsets_.data(),
              .rows = rows_.count(row_share),
              .runs = runs_.data(),
              .run_count = std::ssize(runs_),
              .heads = panel,
              .head_bytes = panel_bytes_,
              .panels = panel + kHeadBytes * isa_.columns,
              .panel_bytes = panel_bytes_,
              .epilogue = &types_.epilogue};
    if (row_factor_ != 0) {
      auto* const terms = reinterpret_cast<int32_t*>(scratch + terms_offset_);
      isa_.sum_rows({gemm.data, row_bytes_}, {gemm.rows, depth_}, gemm_.byte_shift, row_factor_, terms);
      for (int64_t row = 0; row < gemm.rows; ++row)
        terms[row] -= static_cast<int32_t>(depth_ * types_.data.zero * row_factor_);
      gemm.row_terms = terms;
    }
    for (int64_t i = 0; i < panels_.count(panel_share); i += gemm_.panels) {
      const int64_t column = (panels_.begin(panel_share) + i) * isa_.columns;
      gemm.columns = std::min(gemm_.panels * isa_.columns, columns_ - column);
      gemm.output =
          at.outputs[0] + ((matrix * rows_.items + first_row) * columns_ + column) * bytes_of(types_.epilogue.product);
      for (int64_t done = 0; done < gemm.columns; done += isa_.columns) {
        pack(b, column + done, std::min(isa_.columns, gemm.columns - done), panel + done / isa_.columns * panel_bytes_,
             scratch + transposed_offset_);
      }
      gemm_.multiply(gemm);
    }
  }

 private:
  // Each share of the rows packs the panels again, and each share of the panels stages the rows again.
  void split(int64_t rows, const Host& host) {
    constexpr int64_t kLeastWork = 16 * kTaskElements;
    const int64_t matrices = std::ssize(a_matrices_);
    const int64_t panels = ceil_div(columns_, isa_.columns);
    const int64_t wanted = host.threads == 1 ? 1
                                             : std::clamp<int64_t>(rows * columns_ * depth_ / kLeastWork, 1,
                                                                   ceil_div(int64_t{3} * host.threads, matrices));
    const bool by_rows = rows >= columns_;
    const int64_t row_shares =
        std::max(by_rows ? wanted : 1,
                 ceil_div(rows * (row_bytes_ + columns_ * bytes_of(types_.epilogue.product)), kStagedBytes * 2));
    rows_ = {rows, std::min(rows, round_up(ceil_div(rows, row_shares), gemm_.rows))};
    panels_ = {panels, round_up(ceil_div(panels, ceil_div(wanted, rows_.tasks())), gemm_.panels)};
    tasks_ = matrices * rows_.tasks() * panels_.tasks();
  }

  const std::byte* staged(const std::byte* a, int64_t first_row, int64_t rows, std::byte* scratch) const {
    const int64_t size = bytes_of(types_.data);
    const std::byte* from = a + first_row * depth_ * size;
    if (!is_staged_) return from;
    if (op_.transpose_a) {
      from = scratch + transposed_offset_;
      isa_.transpose(size, {a + first_row * size, rows_.items * size}, {scratch + transposed_offset_, depth_ * size},
                     {depth_, rows});
    }
    isa_.stage(form_.staging, {from, depth_ * size}, {scratch, row_bytes_}, {rows, depth_});
    return scratch;
  }

  void pack(const std::byte* b, int64_t column, int64_t count, std::byte* panel, std::byte* transposed) const {
    const int64_t size = bytes_of(packing_.format);
    Source from{b + column * size, columns_ * size};
    if (op_.transpose_b) {
      from = {transposed, isa_.columns * size};
      isa_.transpose(size, {b + column * depth_ * size, depth_ * size}, {transposed, from.stride}, {count, depth_});
    }
    gemm_.pack(packing_, from, {depth_, count}, panel);
    if (types_.is_float()) return;
    std::copy_n(&types_.multiplier[column], count, reinterpret_cast<float*>(panel + kHeadMultipliers * isa_.columns));
  }

  const Microkernels& isa_;
  const GemmKernel& gemm_;
  ops::MatMul op_;
  ProductTypes types_;
  ProductForm form_;
  Packing packing_;
  Ints a_matrices_;
  Ints b_matrices_;
  int64_t depth_;
  int64_t columns_;
  std::vector<Run> runs_;
  bool is_staged_ = true;
  int64_t row_bytes_ = 0;
  Split rows_;
  Split panels_;
  Ints data_offsets_;
  Ints output_offsets_;
  int64_t panel_offset_ = 0;  // In the scratch, after the staged rows.
  int64_t panel_bytes_ = 0;
  int64_t terms_offset_ = 0;
  int64_t transposed_offset_ = 0;

  // Quads hold the second operand less 128, not less its zero point. This times a row's centered sum makes up for that.
  int32_t row_factor_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_matmul(const Request& request, const Host& host) {
  const auto* op = request.op.get_if<ops::MatMul>();
  if (op == nullptr) return nullptr;
  const std::optional<ProductTypes> types = ProductTypes::of(request);
  const std::optional<Format> b = format_of(request.signature.inputs[1]);
  const int64_t depth = request.signature.inputs[0].shape.end()[op->transpose_a ? -2 : -1];
  if (!types || !b || types->is_float() != (b->width == Width::kFloat) || depth > kDeepest) return nullptr;

  std::optional<ProductForm> form = ProductForm::for_floats(false);
  if (!types->is_float()) {
    WeightBounds bounds{static_cast<int64_t>(b->least), static_cast<int64_t>(b->most),
                        static_cast<double>(depth * largest_centered(types->data) * largest_centered(*b))};
    form = ProductForm::for_integers(types->data, bounds, false, *host.microkernels, false);
    if (b->width == Width::kByte) {
      bounds.least = -kByteMiddle;
      bounds.most = kByteMiddle - 1;
      const std::optional<ProductForm> quads =
          ProductForm::for_integers(types->data, bounds, false, *host.microkernels);
      if (quads && quads->has_quads()) form = quads;
    }
  }
  return form ? std::make_unique<MatMulKernel>(*op, request.signature, *types, *form, *b, host) : nullptr;
}

}  // namespace npuc::kernels::tuned
