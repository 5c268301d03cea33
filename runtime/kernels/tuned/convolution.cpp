// The one driver for everything with constant weights.
//
// A task stages the box of input that it reads: widened if need be, and with its padding written out. In that box a
// tap is at the same distance from every position, so a Gemm needs only each position's address and one list of runs.
// Nothing is copied once for each tap, as im2col would.
#include <algorithm>
#include <cstring>
#include <utility>

#include "core/support/checked.h"
#include "runtime/kernels/tuned/conv_folding.h"
#include "runtime/kernels/tuned/conv_tiling.h"
#include "runtime/kernels/tuned/prefetch.h"
#include "runtime/kernels/tuned/winograd.h"

namespace npuc::kernels::tuned {
namespace {

// Offsets within a box are int32.
constexpr double kLargestBox = 1 << 28;

// With no more rows than this, a weight takes longer to fetch than to widen.
constexpr int64_t kMostNarrowRows = 64;

struct ConvPlan {
  ConvGeometry geometry;
  ProductForm form;
  Epilogue epilogue;
  std::optional<Interleaving> interleaving;
  ConvTiling tiling;
  bool is_staged = true;
  Point input_strides{};  // In bytes.
  Point box_strides{};
  Point output_strides{};
  int64_t box_bytes = 0;  // 0 if it is not staged.
};

Point strides_for(const Point& size, int64_t pixel_bytes) {
  return {size[1] * size[2] * pixel_bytes, size[2] * pixel_bytes, pixel_bytes};
}

int64_t dot(const Point& a, const Point& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

template <class Get>
Point for_each_axis(Get get) {
  return {get(0), get(1), get(2)};
}

std::optional<ConvPlan> plan_for(ConvGeometry given, const ProductForm& form, const Epilogue& epilogue,
                                 const Host& host) {
  ConvPlan plan{std::move(given), form, epilogue};
  const Format& output = epilogue.product;
  const ConvGeometry& geometry = plan.geometry;
  const Staging& staging = form.staging;
  plan.input_strides = strides_for(for_each_axis([&](size_t i) { return geometry.axes[i].input; }),
                                   geometry.inputs() * staging.from_bytes);
  plan.output_strides = strides_for(for_each_axis([&](size_t i) { return geometry.axes[i].output; }),
                                    geometry.outputs() * bytes_of(output));
  if (geometry.is_depthwise() && staging.to_bytes < 4) plan.interleaving = interleaving_for(geometry, form);
  const int64_t columns = host.microkernels->columns;
  const bool reads_whole_steps =
      geometry.is_depthwise() ? geometry.groups % columns == 0 : geometry.group_inputs % form.step_inputs() == 0;
  plan.is_staged = staging.from_bytes != staging.to_bytes || staging.flip != staging.shift || !reads_whole_steps ||
                   plan.interleaving || std::ranges::any_of(geometry.axes, &ConvAxis::reads_padding);
  const int64_t staged_bytes = geometry.is_depthwise() ? 4 : staging.to_bytes;
  int64_t steps = 0;
  for (const Phase& phase : geometry.phases)
    steps += ceil_div(std::ssize(phase.taps) * geometry.group_inputs, form.step_inputs());
  plan.tiling = choose_tiling(geometry, {form.kernel(*host.microkernels), staged_bytes, steps, bytes_of(output)}, host);

  Point reach = for_each_axis([&](size_t i) { return geometry.axes[i].reach(plan.tiling.box[i]); });
  if (plan.interleaving) reach[2] = entries_for(geometry, *plan.interleaving, plan.tiling.box[2]);
  // A depthwise Gemm loads whole vectors, which should not cross cache lines.
  const int64_t pixel_bytes = round_up(plan.tiling.slice_inputs, plan.interleaving ? columns : 1) * staged_bytes;
  if (1.0 * reach[0] * reach[1] * reach[2] * pixel_bytes > kLargestBox) return std::nullopt;
  const Point last_tap = for_each_axis([&](size_t i) { return geometry.axes[i].reach(1) - 1; });
  plan.is_staged = plan.is_staged || dot(last_tap, plan.input_strides) > kLargestBox;
  plan.box_strides = plan.is_staged ? strides_for(reach, pixel_bytes) : plan.input_strides;
  if (plan.is_staged) plan.box_bytes = round_up(reach[0] * plan.box_strides[0] + kGemmSlack, MutableBuffer::kAlignment);
  return plan;
}

class ConvKernel final : public Kernel {
 public:
  ConvKernel(std::string name, ConvPlan plan, ConvWeights& weights, const Microkernels& isa)
      : Kernel(std::move(name)), isa_(isa), plan_(std::move(plan)), gemm_(plan_.form.kernel(isa)) {
    const ConvGeometry& geometry = plan_.geometry;
    const ConvTiling& tiling = plan_.tiling;
    for (const Phase& phase : geometry.phases) {
      PhaseSteps steps = steps_of(geometry, phase, plan_.form, plan_.interleaving, plan_.box_strides);
      phases_.push_back(weights.pack(geometry, phase, std::move(steps), plan_.form, isa.columns, tiling.slice_outputs));
    }
    if (plan_.interleaving) last_entry_ = entries_for(geometry, *plan_.interleaving, 1);
    boxes_ = for_each_axis([&](size_t i) { return ceil_div(geometry.axes[i].positions(), tiling.box[i]); });
    slices_ = ceil_div(geometry.outputs(), tiling.slice_outputs);
    panels_ = {ceil_div(tiling.slice_outputs, isa.columns), tiling.panels_per_task};
    tasks_ = geometry.batch * element_count(boxes_) * slices_ * panels_.tasks();
    whole_box_.resize(2 * element_count(tiling.box));
    list_rows(tiling.box, whole_box_.data());
    scratch_bytes_ = plan_.box_bytes + std::ssize(whole_box_) * size_of(DataType::kInt64);
  }

  // For floats whose pixels have been folded: the zero weights of that form would spread a NaN or an infinity.
  void add_unfolded(const ConvGeometry& plain, ConvWeights& weights) {
    PhaseSteps steps = steps_of(plain, plain.phases[0], plan_.form, std::nullopt, plan_.box_strides);
    unfolded_ = weights.pack(plain, plain.phases[0], std::move(steps), plan_.form, isa_.columns, plain.outputs());
    unfolded_outputs_ = plain.outputs();
  }

  void run(const Addresses& at, int64_t index, std::byte* scratch) const override {
    const ConvGeometry& geometry = plan_.geometry;
    const Task task = locate(index);
    const Point corner =
        for_each_axis([&](size_t i) { return task.first[i] * geometry.axes[i].input_step + geometry.axes[i].lowest; });
    const std::byte* image = at.inputs[0] + task.image * geometry.axes[0].input * plan_.input_strides[0] +
                             task.slice * plan_.tiling.slice_inputs * plan_.form.staging.from_bytes;
    if (plan_.is_staged) stage(task, image, corner, scratch);
    const std::byte* data = plan_.is_staged ? scratch : image + dot(corner, plan_.input_strides);
    for (const PackedPhase& phase : phases_) {
      const Gemm gemm = gemm_for(task, phase, data, at, reinterpret_cast<int64_t*>(scratch + plan_.box_bytes));
      // One row streams its weights, and a miss on each head would stall the stream.
      if (gemm.rows == 1) prefetch(gemm.heads, gemm.columns * kHeadBytes);
      if (unfolded_ && !is_finite(task, data)) {
        if (task.panel_share == 0) multiply_unfolded(gemm, *unfolded_);
      } else if (gemm.rows > 0 && gemm.columns > 0) {
        gemm_.multiply(gemm);
      }
    }
  }

  std::vector<std::span<const std::byte>> packed_weights() const override {
    std::vector<std::span<const std::byte>> all;
    all.reserve(phases_.size());
    for (const PackedPhase& phase : phases_)
      all.emplace_back(phase.panels->weights.data(), phase.panels->weights.size());
    return all;
  }

 private:
  struct Task {
    int64_t image;
    Point first;  // Positions.
    Point count;
    int64_t slice;
    int64_t panel_share;
  };

  Task locate(int64_t index) const {
    const auto take = [&](int64_t count) { return std::exchange(index, index / count) % count; };
    Task task{};
    task.panel_share = take(panels_.tasks());
    task.slice = take(slices_);
    for (size_t i = 3; i-- > 0;) {
      task.first[i] = take(boxes_[i]) * plan_.tiling.box[i];
      task.count[i] = std::min(plan_.tiling.box[i], plan_.geometry.axes[i].positions() - task.first[i]);
    }
    task.image = index;
    return task;
  }

  void pad(std::byte* to, int64_t pixels) const {
    const int64_t bytes = pixels * plan_.box_strides[2];
    const int32_t zero = plan_.form.staged_zero;
    if (zero != 0 && plan_.form.staging.to_bytes == 2) {
      std::fill_n(reinterpret_cast<int16_t*>(to), bytes / 2, static_cast<int16_t>(zero));
    } else if (bytes > 0) {
      std::memset(to, zero, bytes);
    }
  }

  void stage(const Task& task, const std::byte* image, const Point& corner, std::byte* box) const {
    const auto& [depth, height, width] = plan_.geometry.axes;
    std::optional<Interleaving> how = plan_.interleaving;
    if (how) how->first = corner[2];
    const int64_t length =
        how ? (task.count[2] - 1) * width.input_step / how->step + last_entry_ : width.reach(task.count[2]);
    const int64_t begin = std::clamp<int64_t>(-corner[2], 0, length);
    const int64_t end = std::clamp(width.input - corner[2], begin, length);
    const int64_t inputs = plan_.geometry.inputs();
    const int64_t slice_inputs = plan_.tiling.slice_inputs;
    const int64_t channels = std::min(slice_inputs, inputs - task.slice * slice_inputs);
    const Extent extent = slice_inputs == inputs ? Extent{1, (end - begin) * inputs} : Extent{end - begin, channels};
    for (int64_t z = 0; z < depth.reach(task.count[0]); ++z) {
      for (int64_t y = 0; y < height.reach(task.count[1]); ++y) {
        std::byte* line = box + z * plan_.box_strides[0] + y * plan_.box_strides[1];
        const Point from = {corner[0] + z, corner[1] + y, corner[2] + begin};
        if (from[0] < 0 || from[0] >= depth.input || from[1] < 0 || from[1] >= height.input || (begin == end && !how)) {
          pad(line, length);
          continue;
        }
        if (how) {
          isa_.interleave(*how, {image + dot({from[0], from[1], 0}, plan_.input_strides), plan_.input_strides[2]},
                          {line, plan_.box_strides[2]}, {length, channels});
          continue;
        }
        pad(line, begin);
        isa_.stage(plan_.form.staging, {image + dot(from, plan_.input_strides), plan_.input_strides[2]},
                   {line + begin * plan_.box_strides[2], plan_.box_strides[2]}, extent);
        pad(line + end * plan_.box_strides[2], length - end);
      }
    }
  }

  // Lists where each position of a box of that size reads, and then from the middle of the list where it writes.
  void list_rows(const Point& count, int64_t* data_offsets) const {
    const std::array<ConvAxis, 3>& axes = plan_.geometry.axes;
    int64_t* output_offsets = data_offsets + whole_box_.size() / 2;
    Point data_steps = for_each_axis([&](size_t i) { return axes[i].input_step * plan_.box_strides[i]; });
    if (plan_.interleaving) data_steps[2] /= plan_.interleaving->step;
    const Point output_steps = for_each_axis([&](size_t i) { return axes[i].output_step * plan_.output_strides[i]; });
    for (int64_t z = 0; z < count[0]; ++z) {
      for (int64_t y = 0; y < count[1]; ++y) {
        for (int64_t x = 0; x < count[2]; ++x) {
          *data_offsets++ = dot({z, y, x}, data_steps);
          *output_offsets++ = dot({z, y, x}, output_steps);
        }
      }
    }
  }

  bool is_finite(const Task& task, const std::byte* data) const {
    const auto& [depth, height, width] = plan_.geometry.axes;
    for (int64_t z = 0; z < depth.reach(task.count[0]); ++z) {
      for (int64_t y = 0; y < height.reach(task.count[1]); ++y) {
        const auto* line = reinterpret_cast<const float*>(data + dot({z, y, 0}, plan_.box_strides));
        if (!isa_.are_finite(line, width.reach(task.count[2]) * plan_.geometry.inputs())) return false;
      }
    }
    return true;
  }

  void multiply_unfolded(Gemm gemm, const PackedPhase& plain) const {
    const int64_t pixels = plan_.geometry.outputs() / unfolded_outputs_;
    gemm.columns = unfolded_outputs_;
    gemm.runs = plain.runs.data();
    gemm.run_count = std::ssize(plain.runs);
    gemm.heads = plain.heads.data();
    gemm.panels = plain.panels->weights.data();
    gemm.panel_bytes = plain.panel_bytes;
    const int64_t output_bytes = unfolded_outputs_ * size_of(DataType::kFloat32);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      Gemm own = gemm;
      own.data += pixel * plan_.geometry.axes[2].input_step / pixels * plan_.box_strides[2];
      own.output += pixel * output_bytes;
      if (own.addend != nullptr) own.addend += pixel * output_bytes;
      gemm_.multiply(own);
    }
  }

  Gemm gemm_for(const Task& task, const PackedPhase& phase, const std::byte* data, const Addresses& at,
                int64_t* own_offsets) const {
    const std::array<ConvAxis, 3>& axes = plan_.geometry.axes;
    const Point& box = plan_.tiling.box;
    const Point count = for_each_axis(
        [&](size_t i) { return std::min(task.count[i], axes[i].positions(phase.origin[i]) - task.first[i]); });
    const bool starts_whole_box =
        (count[2] == box[2] || count[0] * count[1] == 1) && (count[1] == box[1] || count[0] == 1);
    if (!starts_whole_box) list_rows(count, own_offsets);
    const int64_t* const offsets = starts_whole_box ? whole_box_.data() : own_offsets;
    const Point corner = for_each_axis([&](size_t i) { return task.first[i] * axes[i].output_step + phase.origin[i]; });
    const int64_t slice_start = task.slice * plan_.tiling.slice_outputs;
    const int64_t slice_outputs = std::min(plan_.tiling.slice_outputs, plan_.geometry.outputs() - slice_start);
    const int64_t panel = panels_.begin(task.panel_share);
    const int64_t column = panel * isa_.columns;
    const int64_t panels_before = task.slice * panels_.items + panel;
    const int64_t column_start = (slice_start + column) * bytes_of(plan_.epilogue.product);
    const int64_t start = task.image * plan_.geometry.axes[0].output * plan_.output_strides[0] +
                          dot(corner, plan_.output_strides) + column_start;
    return {.data = data + (plan_.geometry.is_depthwise() ? 4 * column : 0),
            .data_offsets = offsets,
            .output = at.outputs[0] + start,
            .addend = plan_.epilogue.adds ? at.inputs.back() + (plan_.epilogue.addend_repeats ? column_start : start)
                                          : nullptr,
            .output_offsets = offsets + whole_box_.size() / 2,
            .rows = count[0] * count[1] * count[2],
            .columns = std::min(panels_.per_task * isa_.columns, slice_outputs - column),
            .runs = phase.runs.data(),
            .run_count = std::ssize(phase.runs),
            .heads = phase.heads.data() + panels_before * kHeadBytes * isa_.columns,
            .head_bytes = kHeadBytes * isa_.columns,
            .panels = phase.panels->weights.data() + panels_before * phase.panel_bytes,
            .panel_bytes = phase.panel_bytes,
            .epilogue = &plan_.epilogue,
            .storage = plan_.form.storage,
            .chunk_steps = plan_.form.chunk_steps};
  }

  const Microkernels& isa_;
  ConvPlan plan_;
  const GemmKernel& gemm_;
  int64_t last_entry_ = 0;  // The entries of a line for its last position, if it is interleaved.
  std::vector<PackedPhase> phases_;
  std::optional<PackedPhase> unfolded_;
  int64_t unfolded_outputs_ = 0;
  Ints whole_box_;  // What list_rows() gives for it.
  Point boxes_{};   // How many there are along each axis.
  int64_t slices_ = 0;
  Split panels_;  // Of a slice.
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const Request& request, const Followers& followers, const Host& host) {
  std::optional<ConvGeometry> geometry = geometry_of(request.op, request.signature);
  if (!geometry) return nullptr;
  const std::optional<Tensor>& weight = request.constants[1];
  const std::optional<Tensor>& last = request.constants.back();
  std::optional<ProductTypes> types = ProductTypes::of(request);
  const Microkernels& isa = *host.microkernels;
  if (!weight || !last || !types || !types->take(followers, request.signature, isa)) return nullptr;

  const Tensor* const bias = request.constants.size() > 2 ? &*last : nullptr;
  ConvWeights weights(*weight, bias, *types, *geometry);
  const bool depthwise = geometry->is_depthwise();
  std::optional<ProductForm> form = types->is_float()
                                        ? ProductForm::for_floats(depthwise)
                                        : ProductForm::for_integers(types->data, weights.bounds(), depthwise, isa);
  if (!form) return nullptr;
  if (std::unique_ptr<Kernel> kernel = make_winograd(*geometry, *weight, weights, *types, *form, host)) return kernel;
  const auto make = [&](const ConvGeometry& walk, ConvWeights& own, std::string_view family) {
    std::optional<ConvPlan> plan = plan_for(walk, *form, types->epilogue, host);
    return plan ? std::make_unique<ConvKernel>(product_name(family, *types, *form, host), std::move(*plan), own, isa)
                : nullptr;
  };
  if (std::optional<FoldedConv> folded = fold_pixels(*geometry, weights, bias, *types, *form, isa)) {
    ConvWeights wider(folded->weight, folded->bias ? &*folded->bias : nullptr, folded->types, folded->geometry);
    if (std::unique_ptr<ConvKernel> kernel = make(folded->geometry, wider, "gemm_folded")) {
      if (types->is_float()) kernel->add_unfolded(*geometry, weights);
      return kernel;
    }
  }
  if (geometry->positions() <= kMostNarrowRows) weights.narrow(*geometry, *form);
  return make(*geometry, weights, depthwise ? "depthwise" : "gemm");
}

}  // namespace npuc::kernels::tuned
