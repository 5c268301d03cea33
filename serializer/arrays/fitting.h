#pragma once

#include <optional>

#include "serializer/arrays/interface.h"
#include "serializer/arrays/stored_array.h"

namespace npuc {

// How an array holds its samples.
enum class Stacking : uint8_t { kSingle, kFirstAxis, kNewAxis };

}  // namespace npuc

// Fitting the user's array to an input of the model.
namespace npuc::arrays {

struct Fit {
  int64_t samples;
  Stacking stacking;
};

// Nothing if the shapes do not fit. A .raw file is taken as float32, or with `native_raw` as the input's type.
std::optional<Fit> fit_shape(const StoredArray& array, const NamedType& input, bool native_raw);

// Says why fit_shape() gave nothing, and what to do.
[[noreturn]] void refuse_shape(const StoredArray& array, const NamedType& input, bool native_raw);

// Gives a .raw file its type. Refuses integers for floats and floats for integers, which is seldom what was meant.
void fit_type(StoredArray& array, const NamedType& input, bool native_raw);

// The next sample, in the input's own type. Refuses a value that the type cannot hold.
Tensor read_sample(StoredArray& array, const NamedType& input);

}  // namespace npuc::arrays
