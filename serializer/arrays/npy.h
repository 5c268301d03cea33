#pragma once

#include <string>

#include "core/ir/tensor_type.h"
#include "serializer/arrays/byte_source.h"

// The header of NumPy's .npy format, versions 1 to 3.
namespace npuc::arrays {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// Leaves the source at the first element. Refuses pickled objects, strings, complex numbers and records.
NpyHeader read_npy_header(ByteSource& source);

// For little-endian elements in C order.
std::string npy_header(const TensorType& type);

}  // namespace npuc::arrays
