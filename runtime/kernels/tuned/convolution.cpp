// The one driver for everything with constant weights.
//
// A task stages the box of input that it reads: widened if need be, and with its padding written out. In that box a
// tap is at the same distance from every position, so a Gemm needs only each position's address and one list of runs.
// Nothing is copied once for each tap, as im2col would.
#include <algorithm>
#include <cstring>
#include <utility>

#include "core/support/checked.h"
#include "runtime/kernels/tuned/conv_weights.h"

namespace npuc::kernels::tuned {
namespace {

// Offsets within a box are int32.
constexpr double kLargestBox = 1 << 28;

struct ConvPlan {
  ConvGeometry geometry;
  ProductForm form;
  Format output;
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

std::optional<ConvPlan> plan_for(ConvGeometry given, const ProductForm& form, const Format& output, const Host& host) {
  ConvPlan plan{std::move(given), form, output};
  const ConvGeometry& geometry = plan.geometry;
  const Staging& staging = form.staging;
  plan.input_strides = strides_for(for_each_axis([&](size_t i) { return geometry.axes[i].input; }),
                                   geometry.inputs() * staging.from_bytes);
  plan.output_strides = strides_for(for_each_axis([&](size_t i) { return geometry.axes[i].output; }),
                                    geometry.outputs() * bytes_of(output));
  const bool reads_whole_steps = geometry.is_depthwise() ? geometry.groups % host.microkernels->columns == 0
                                                         : geometry.group_inputs % form.step_inputs() == 0;
  plan.is_staged = staging.from_bytes != staging.to_bytes || staging.flip != staging.shift || !reads_whole_steps ||
                   std::ranges::any_of(geometry.axes, &ConvAxis::reads_padding);
  plan.tiling = choose_tiling(geometry, {staging.to_bytes, form.step_inputs(), bytes_of(output)}, host);

  const Point reach = for_each_axis([&](size_t i) { return geometry.axes[i].reach(plan.tiling.box[i]); });
  const int64_t pixel_bytes = plan.tiling.slice_inputs * staging.to_bytes;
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
      : Kernel(std::move(name)), isa_(isa), plan_(std::move(plan)) {
    const ConvGeometry& geometry = plan_.geometry;
    const ConvTiling& tiling = plan_.tiling;
    for (const Phase& phase : geometry.phases) {
      phases_.push_back(weights.pack(geometry, phase, tiling, plan_.form, plan_.box_strides, isa.columns));
    }
    boxes_ = for_each_axis([&](size_t i) { return ceil_div(geometry.axes[i].positions(), tiling.box[i]); });
    slices_ = ceil_div(geometry.outputs(), tiling.slice_outputs);
    panels_ = {ceil_div(tiling.slice_outputs, isa.columns), tiling.panels_per_task};
    tasks_ = geometry.batch * element_count(boxes_) * slices_ * panels_.tasks();
    scratch_bytes_ = plan_.box_bytes + 2 * element_count(tiling.box) * size_of(DataType::kInt64);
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
    std::byte* output = at.outputs[0] + task.image * geometry.axes[0].output * plan_.output_strides[0];
    for (const PackedPhase& phase : phases_)
      multiply(task, phase, data, output, reinterpret_cast<int64_t*>(scratch + plan_.box_bytes));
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
    const int64_t length = width.reach(task.count[2]);
    const int64_t begin = std::clamp<int64_t>(-corner[2], 0, length);
    const int64_t end = std::clamp(width.input - corner[2], begin, length);
    const int64_t inputs = plan_.geometry.inputs();
    const int64_t slice_inputs = plan_.tiling.slice_inputs;
    const Extent extent = slice_inputs == inputs
                              ? Extent{1, (end - begin) * inputs}
                              : Extent{end - begin, std::min(slice_inputs, inputs - task.slice * slice_inputs)};
    for (int64_t z = 0; z < depth.reach(task.count[0]); ++z) {
      for (int64_t y = 0; y < height.reach(task.count[1]); ++y) {
        std::byte* line = box + z * plan_.box_strides[0] + y * plan_.box_strides[1];
        const Point from = {corner[0] + z, corner[1] + y, corner[2] + begin};
        if (from[0] < 0 || from[0] >= depth.input || from[1] < 0 || from[1] >= height.input || begin == end) {
          pad(line, length);
          continue;
        }
        pad(line, begin);
        isa_.stage(plan_.form.staging, {image + dot(from, plan_.input_strides), plan_.input_strides[2]},
                   {line + begin * plan_.box_strides[2], plan_.box_strides[2]}, extent);
        pad(line + end * plan_.box_strides[2], length - end);
      }
    }
  }

  // Lists where each position of the task reads and writes in this phase, and counts them.
  int64_t list_rows(const Task& task, const Point& phase, int64_t* data_offsets, int64_t* output_offsets) const {
    const std::array<ConvAxis, 3>& axes = plan_.geometry.axes;
    const Point count =
        for_each_axis([&](size_t i) { return std::min(task.count[i], axes[i].positions(phase[i]) - task.first[i]); });
    const Point data_steps = for_each_axis([&](size_t i) { return axes[i].input_step * plan_.box_strides[i]; });
    const Point output_steps = for_each_axis([&](size_t i) { return axes[i].output_step * plan_.output_strides[i]; });
    const int64_t output_start = dot(task.first, output_steps) + dot(phase, plan_.output_strides);
    int64_t rows = 0;
    for (int64_t z = 0; z < count[0]; ++z) {
      for (int64_t y = 0; y < count[1]; ++y) {
        for (int64_t x = 0; x < count[2]; ++x, ++rows) {
          data_offsets[rows] = dot({z, y, x}, data_steps);
          output_offsets[rows] = output_start + dot({z, y, x}, output_steps);
        }
      }
    }
    return rows;
  }

  void multiply(const Task& task, const PackedPhase& phase, const std::byte* data, std::byte* output,
                int64_t* offsets) const {
    int64_t* output_offsets = offsets + plan_.tiling.box[0] * plan_.tiling.box[1] * plan_.tiling.box[2];
    const int64_t slice_start = task.slice * plan_.tiling.slice_outputs;
    const int64_t slice_outputs = std::min(plan_.tiling.slice_outputs, plan_.geometry.outputs() - slice_start);
    const int64_t panel = panels_.begin(task.panel_share);
    const int64_t column = panel * isa_.columns;
    const int64_t panels_before = task.slice * panels_.items + panel;
    const Gemm gemm{.data = data + (plan_.geometry.is_depthwise() ? column * plan_.form.staging.to_bytes : 0),
                    .data_offsets = offsets,
                    .output = output + (slice_start + column) * bytes_of(plan_.output),
                    .output_offsets = output_offsets,
                    .rows = list_rows(task, phase.origin, offsets, output_offsets),
                    .columns = std::min(panels_.per_task * isa_.columns, slice_outputs - column),
                    .runs = phase.runs.data(),
                    .run_count = std::ssize(phase.runs),
                    .heads = phase.heads.data() + panels_before * kHeadBytes * isa_.columns,
                    .head_bytes = kHeadBytes * isa_.columns,
                    .panels = phase.panels->weights.data() + panels_before * phase.panel_bytes,
                    .panel_bytes = phase.panel_bytes,
                    .format = plan_.output};
    if (gemm.rows > 0) isa_.gemm[static_cast<size_t>(plan_.form.arithmetic)](gemm);
  }

  const Microkernels& isa_;
  ConvPlan plan_;
  std::vector<PackedPhase> phases_;
  Point boxes_{};  // How many there are along each axis.
  int64_t slices_ = 0;
  Split panels_;  // Of a slice.
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const Request& request, const Host& host) {
  std::optional<ConvGeometry> geometry = geometry_of(request.op, request.signature);
  if (!geometry) return nullptr;
  const std::optional<Tensor>& weight = request.constants[1];
  const std::optional<Tensor>& last = request.constants.back();
  const std::optional<ProductTypes> types = ProductTypes::of(request);
  if (!weight || !last || !types) return nullptr;

  ConvWeights weights(*weight, request.constants.size() > 2 ? &*last : nullptr, *types, *geometry);
  const bool depthwise = geometry->is_depthwise();
  const bool has_quads = host.microkernels->gemm[static_cast<size_t>(Arithmetic::kQuads)] != nullptr;
  const std::optional<ProductForm> form =
      types->is_float() ? ProductForm::for_floats(depthwise)
                        : ProductForm::for_integers(types->data, weights.bounds(), depthwise, has_quads);
  std::optional<ConvPlan> plan = form ? plan_for(std::move(*geometry), *form, types->output, host) : std::nullopt;
  if (!form || !plan) return nullptr;
  return std::make_unique<ConvKernel>(product_name(depthwise ? "depthwise" : "gemm", *types, *form, host),
                                      std::move(*plan), weights, *host.microkernels);
}

}  // namespace npuc::kernels::tuned
