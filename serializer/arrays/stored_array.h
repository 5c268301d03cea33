#pragma once

#include <string>
#include <vector>

#include "core/ir/tensor.h"
#include "serializer/arrays/npy.h"

namespace npuc::arrays {

// An array in a file, read a piece at a time in row-major order, however it is stored.
class StoredArray {
 public:
  static StoredArray of(std::string name, std::string where, const Tensor& tensor);
  static StoredArray npy(std::string name, std::string where, std::unique_ptr<ByteSource> source);

  // A .raw file has no header, so the array is a list of bytes until assume() is called.
  static StoredArray raw(std::string where, std::unique_ptr<ByteSource> source);

  std::string name;   // Empty if the file gives none.
  std::string where;  // For messages: "'data.npz', array 'x'".

  // Fails if the array cannot be read. An .npz may hold strings or objects beside the arrays that are used.
  const TensorType& type() const {
    require(fault_.empty(), "{}", fault_);
    return header_.type;
  }
  bool is_raw() const { return is_raw_; }
  void assume(TensorType type) { header_.type = std::move(type); }

  // The next elements, as many as the shape has.
  Tensor read(const Shape& shape);

 private:
  Buffer read_fortran_order(int64_t count);

  NpyHeader header_;
  std::string fault_;
  std::unique_ptr<ByteSource> source_;
  bool is_raw_ = false;
  Buffer whole_;  // Holds all of an array in Fortran order, where each sample is spread over the whole.
  int64_t position_ = 0;
};

// The arrays of an .npz, or the one of an .npy, .pb or .raw file. The first two are known by their contents.
std::vector<StoredArray> open_arrays(const std::string& path);

bool has_array_extension(const std::string& path);

// Fails if the first bytes are those of a known file that is not data. With `may_be_data`, a start like a model's is
// allowed.
void refuse_known_file(std::string_view start, bool may_be_data);
// Whether it starts as an .npy or an .npz does.
bool is_numpy_file(const std::string& path);

// Puts the place before the message of any Error.
template <class Work>
decltype(auto) at_place(const std::string& where, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", where, error.what());
  }
}

}  // namespace npuc::arrays
