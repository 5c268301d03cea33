#include "serializer/arrays/fitting.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/support/half.h"
#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::arrays {
namespace {

TensorType raw_type(const NamedType& input, bool native_raw) {
  return {native_raw ? input.type.dtype : DataType::kFloat32, input.type.shape};
}

Shape without_first(const Shape& shape) { return shape.empty() ? shape : Shape(shape.begin() + 1, shape.end()); }

std::optional<Fit> fit_shapes(const Shape& given, const Shape& wanted) {
  if (given == wanted) return Fit{1, Stacking::kSingle};
  if (!given.empty() && given[0] > 0 && without_first(given) == wanted) return Fit{given[0], Stacking::kNewAxis};
  if (wanted.empty() || wanted[0] == 0) return std::nullopt;
  if (given.size() == wanted.size() && without_first(given) == without_first(wanted) && given[0] > 0 &&
      given[0] % wanted[0] == 0) {
    return Fit{given[0] / wanted[0], Stacking::kFirstAxis};
  }
  if (wanted[0] == 1 && given == without_first(wanted)) return Fit{1, Stacking::kSingle};
  return std::nullopt;
}

std::string shape_advice(const Shape& given, const Shape& wanted) {
  const int64_t rank = std::ssize(given);
  if (rank > 0 && given[0] == 0) return "it holds no samples";
  if (rank > 0 && given.size() == wanted.size() && without_first(given) == without_first(wanted)) {
    return fmt::format("its {} rows are no whole number of batches of {}", given[0], wanted[0]);
  }
  // The axis of the channels, counted from the end, is the same whether or not there is an axis of samples.
  const int64_t channels = rank - (std::ssize(wanted) - 1);
  if (wanted.size() >= 3 && channels >= 0) {
    for (const bool is_last : {true, false}) {
      const Ints order = is_last ? moving_axis(rank, rank - 1, channels) : moving_axis(rank, channels, rank - 1);
      if (!fit_shapes(permuted(given, order), wanted)) continue;
      return fmt::format("it seems to have its channels {}, and the model has them {}: use numpy.transpose with ({})",
                         is_last ? "last" : "first", is_last ? "first" : "last", join(order));
    }
  }
  if (given.size() == wanted.size() && rank >= 2) {
    const Shape found = without_first(given);
    const Shape needed = without_first(wanted);
    const auto [size, needed_size] = std::ranges::mismatch(found, needed);
    return fmt::format(
        "its axis {} has {} elements in place of {}: pad, crop or resize each sample, or fix the model's "
        "shape to match",
        size - found.begin() + 1, *size, *needed_size);
  }
  return "several samples go along the first axis, or along a new one before it";
}

std::string raw_advice(int64_t bytes, const NamedType& input, bool native_raw) {
  const int64_t elements = input.type.elements();
  const std::string native = spelled::on("native_raw");
  if (!native_raw && bytes == input.type.bytes())
    return fmt::format("if it holds {}, add {}", name_of(input.type.dtype), native);
  if (native_raw && bytes == 4 * elements && input.type.dtype == DataType::kInt64) {
    return fmt::format(
        "if it holds int32, convert it with astype(numpy.int64), or compile with {}; if float32, leave out {}",
        spelled::on("int32_io"), native);
  }
  if (native_raw && bytes == 4 * elements) return "if it holds float32, leave out " + native;
  if (bytes == 8 * elements) return "it may hold float64: convert with astype(numpy.float32) before tofile()";
  return "a .raw file holds one sample, with no header";
}

template <class To, class From>
bool holds(From value) {
  // A long double holds every value of either type, or at least keeps their order.
  const auto exact = static_cast<long double>(value);
  return exact >= std::numeric_limits<To>::lowest() && exact <= std::numeric_limits<To>::max() &&
         std::trunc(exact) == exact;
}

template <class From>
Tensor to_integers(const Tensor& given, const TensorType& type) {
  const std::string advice =
      (size_of(type.dtype) == 8 ? "; a .raw file is read as float32, so if it holds int32, convert it with "
                                  "astype(numpy.int64) and add "
                                : "; if the file holds integers rather than float32, add ") +
      spelled::on("native_raw");
  MutableBuffer data(type.bytes());
  visit_dtype(type.dtype, [&]<class To>(To /*unused*/) {
    To* next = data.as<To>().data();
    for (const From value : given.values<From>()) {
      require(holds<To>(value), "it holds {}, which is no {} value{}", value, name_of(type.dtype),
              std::is_floating_point_v<From> ? advice : "");
      *next++ = static_cast<To>(value);
    }
  });
  return {type, std::move(data).freeze()};
}

Tensor to_floats(const Tensor& given, const TensorType& type) {
  const std::vector<float> values = given.to_floats();
  if (type.dtype == DataType::kFloat64)
    return Tensor::of(type.shape, std::vector<double>(values.begin(), values.end()));
  for (size_t i = 0; i < values.size(); ++i) {
    const double exact = given.type.dtype == DataType::kFloat64 ? given.values<double>()[i] : values[i];
    const float stored = type.dtype == DataType::kFloat16 ? round_to_half(values[i]) : values[i];
    require(std::isfinite(stored) || !std::isfinite(exact), "it holds {}, which is too large for {}", exact,
            name_of(type.real().dtype));
  }
  return Tensor::from_floats(type, values);
}

Tensor converted(const Tensor& given, const TensorType& type) {
  const DataType from = given.type.dtype;
  if (from == type.dtype) return {type, given.data};
  if (is_float(from) && is_float(type.real().dtype)) return to_floats(given, type);
  if (from == DataType::kFloat32) return to_integers<float>(given, type);
  if (from == DataType::kUInt64) return to_integers<uint64_t>(given, type);
  return to_integers<int64_t>(Tensor::of(type.shape, given.to_integers()), type);
}

}  // namespace

std::optional<Fit> fit_shape(const StoredArray& array, const NamedType& input, bool native_raw) {
  if (!array.is_raw()) return fit_shapes(array.type().shape, input.type.shape);
  if (array.type().bytes() != raw_type(input, native_raw).bytes()) return std::nullopt;
  return Fit{1, Stacking::kSingle};
}

void refuse_shape(const StoredArray& array, const NamedType& input, bool native_raw) {
  if (array.is_raw()) {
    const TensorType wanted = raw_type(input, native_raw);
    fail("{} has {} bytes, and the input {} takes {} as {}; {}", array.where, array.type().bytes(), quote(input.name),
         wanted.bytes(), to_string(wanted), raw_advice(array.type().bytes(), input, native_raw));
  }
  fail("{} has shape {}, and the input {} takes {}; {}", array.where, to_string(array.type().shape), quote(input.name),
       to_string(input.type.shape), shape_advice(array.type().shape, input.type.shape));
}

void fit_type(StoredArray& array, const NamedType& input, bool native_raw) {
  if (array.is_raw()) {
    array.assume(raw_type(input, native_raw));
    return;
  }
  const DataType given = array.type().dtype;
  if (given == input.type.dtype || is_float(given) == is_float(input.type.real().dtype)) return;
  fail("{} is {}, and the input {} takes {}; convert it{}", array.where, name_of(given), quote(input.name),
       name_of(input.type.dtype), is_float(input.type.dtype) ? ", and scale it as the model expects" : "");
}

Tensor read_sample(StoredArray& array, const NamedType& input) {
  const Tensor given = array.read(input.type.shape);
  return at_place(array.where, [&] { return converted(given, input.type); });
}

}  // namespace npuc::arrays
