#pragma once

#include "core/ir/ops/window.h"
#include "runtime/kernels/quantized.h"
#include "runtime/kernels/simd/microkernels.h"
#include "runtime/kernels/tuned/choose.h"

// What the tuned kernels share. A maker gives null for what it does not cover. It sees no empty tensors.
namespace npuc::kernels::tuned {

std::unique_ptr<Kernel> make_convolution(const Request& request, const Followers& followers, const Host& host);
std::unique_ptr<Kernel> make_few_rows(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_matmul(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_elementwise(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_copy(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_pool(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_rowwise(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_group_norm(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_interpolate(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_gather(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_logic(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_cast(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_row_reduce(const Request& request, const Host& host);
std::unique_ptr<Kernel> make_arg_reduce(const Request& request, const Host& host);

// Without its formats.
std::optional<Map> map_of(const Op& op);

std::unique_ptr<Kernel> make_map(const Map& map, const char* name, int64_t count, const Host& host);

// Nothing unless it is float32, or has a plain encoding with a scale within kScaleLimit.
std::optional<Format> format_of(const TensorType& type);
Format format_of(DataType dtype, const Quantizer& quantizer);

inline int64_t bytes_of(const Format& format) {
  return format.width == Width::kFloat ? 4 : static_cast<int64_t>(format.width);
}

// Whether sizes are small enough to multiply a few together unchecked, and to keep a table along an axis.
bool is_modest(const ops::Window& window, const Shape& kernel, const Shape& output);

// "softmax_q8_avx2"
std::string kernel_name(std::string_view family, const Format& format, const Host& host);

// Cuts a count of like items into tasks that are worth a thread's while.
struct Split {
  int64_t items = 0;
  int64_t per_task = 1;

  static Split of(int64_t items, int64_t elements_in_item, const Host& host);

  int64_t tasks() const { return (items + per_task - 1) / per_task; }
  int64_t begin(int64_t task) const { return task * per_task; }
  int64_t count(int64_t task) const { return std::min(per_task, items - begin(task)); }
};

inline constexpr int64_t kTaskElements = 16384;

}  // namespace npuc::kernels::tuned
