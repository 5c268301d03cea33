#include "serializer/arrays/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/support/text.h"
#include "serializer/arrays/stored_array.h"
#include "serializer/arrays/text_lines.h"

namespace npuc {
namespace {

using arrays::StoredArray;

// numpy.savetxt writes 3 as 3.000000000000000000e+00.
std::optional<int64_t> whole(double number) {
  return std::abs(number) < 0x1p53 && std::trunc(number) == number ? std::optional(static_cast<int64_t>(number))
                                                                   : std::nullopt;
}

Ints from_array(const std::string& path) {
  std::vector<StoredArray> arrays = arrays::open_arrays(path);
  if (arrays.size() > 1) std::erase_if(arrays, [](const StoredArray& array) { return array.name != "labels"; });
  require(!arrays.empty(), "{} holds several arrays, and none is named 'labels'", quote(path));
  StoredArray& array = arrays[0];
  require(!array.is_raw(), "{} does not say what type its labels have; save them as .npy or as text", array.where);
  const Tensor tensor = array.read(array.type().shape);
  if (!is_float(tensor.type.dtype)) return tensor.to_integers();
  Ints labels;
  for (const float value : tensor.to_floats()) {
    require(whole(value).has_value(), "{} holds {}, which is no class number", array.where, value);
    labels.push_back(*whole(value));
  }
  return labels;
}

Ints from_text(const std::string& path) {
  Ints labels;
  for (const arrays::TextLine& line : arrays::read_text_lines(path, "a list of labels")) {
    double number = 0;
    const char* const end = line.text.data() + line.text.size();
    const auto [last, error] = std::from_chars(line.text.data(), end, number);
    require(error == std::errc() && last == end && whole(number), "{}: {} is not one class number", line.where,
            quote(line.text));
    labels.push_back(*whole(number));
  }
  return labels;
}

}  // namespace

Ints read_labels(const std::string& path) {
  Ints labels = arrays::has_array_extension(path) ? from_array(path) : from_text(path);
  require(!labels.empty(), "{} holds no labels", quote(path));
  return labels;
}

}  // namespace npuc
