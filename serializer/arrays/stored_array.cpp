#include "serializer/arrays/stored_array.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>

#include "core/support/file_kind.h"
#include "core/support/text.h"
#include "frontend/tensor_proto.h"

namespace npuc::arrays {
namespace {

constexpr std::string_view kZipMagic = "PK";

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::string start_of(const std::string& path) {
  const std::unique_ptr<ByteSource> source = open_file(path);
  return std::string(as_text(source->read(std::min<int64_t>(source->remaining(), 64))));
}

bool starts_zip(std::string_view start) {
  return start.starts_with(kZipMagic) && (start.substr(2, 2) == "\3\4" || start.substr(2, 2) == "\5\6");
}

std::vector<StoredArray> open_npz(const std::string& path) {
  std::vector<StoredArray> arrays;
  for (ZipMember& member : at_place(quote(path), [&] { return open_zip(path); })) {
    require(!member.name.ends_with("data.pkl"), "{} is a PyTorch file; save the tensors with numpy.savez", quote(path));
    if (!member.name.ends_with(".npy") || member.name.starts_with("__MACOSX/")) continue;
    const std::string name = member.name.substr(0, member.name.size() - 4);
    arrays.push_back(
        StoredArray::npy(name, fmt::format("{}, array {}", quote(path), quote(name)), std::move(member.bytes)));
  }
  require(!arrays.empty(), "{} holds no arrays", quote(path));
  return arrays;
}

StoredArray open_single(const std::string& path, std::string_view start) {
  const std::string where = quote(path);
  const std::string extension = extension_of(path);
  if (start.starts_with(kNpyMagic)) {
    StoredArray array = StoredArray::npy("", where, open_file(path));
    std::ignore = array.type();
    return array;
  }
  return at_place(where, [&] {
    const bool may_be_raw = extension == ".raw" || extension == ".bin" || extension == ".dat" || extension.empty();
    // A .raw file's values can match any short magic number by chance, so it is checked only for a Git LFS pointer.
    if (!may_be_raw || start.starts_with("version https://git-lfs")) refuse_known_file(start, extension == ".pb");
    if (extension == ".pb") {
      const OnnxTensor parsed = parse_onnx_tensor(open_file(path)->read_rest());
      return StoredArray::of(parsed.name, where, parsed.tensor);
    }
    require(extension != ".npy" && extension != ".npz", "it is {}", start.empty() ? "empty" : "not a NumPy file");
    require(may_be_raw, "it is not an .npz, .npy, .pb or .raw file");
    return StoredArray::raw(where, open_file(path));
  });
}

}  // namespace

StoredArray StoredArray::of(std::string name, std::string where, const Tensor& tensor) {
  StoredArray array = raw(std::move(where), open_buffer(tensor.data));
  array.name = std::move(name);
  array.header_.type = tensor.type.stored();
  array.is_raw_ = false;
  return array;
}

StoredArray StoredArray::npy(std::string name, std::string where, std::unique_ptr<ByteSource> source) {
  StoredArray array;
  try {
    array.header_ = read_npy_header(*source);
  } catch (const Error& error) {
    array.fault_ = fmt::format("{}: {}", where, error.what());
  }
  array.name = std::move(name);
  array.where = std::move(where);
  array.source_ = std::move(source);
  return array;
}

StoredArray StoredArray::raw(std::string where, std::unique_ptr<ByteSource> source) {
  StoredArray array;
  array.header_.type = {DataType::kUInt8, {source->remaining()}};
  array.where = std::move(where);
  array.source_ = std::move(source);
  array.is_raw_ = true;
  return array;
}

Buffer StoredArray::read_fortran_order(int64_t count) {
  if (position_ == 0) whole_ = source_->read_rest();
  const Shape& shape = type().shape;
  const int64_t size = size_of(type().dtype);
  MutableBuffer bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    int64_t rest = position_++;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      offset = offset * shape[axis] + rest % shape[axis];
    std::memcpy(bytes.data() + i * size, whole_.data() + offset * size, size);
  }
  return std::move(bytes).freeze();
}

Tensor StoredArray::read(const Shape& shape) {
  const TensorType piece{type().dtype, shape};
  Buffer bytes = at_place(where, [&] {
    return header_.fortran_order ? read_fortran_order(piece.elements()) : source_->read(piece.bytes());
  });
  if (!header_.big_endian && piece.dtype != DataType::kBool) return {piece, bytes};

  const int64_t size = size_of(piece.dtype);
  MutableBuffer native(bytes.size());
  for (int64_t at = 0; at < piece.bytes(); at += size) {
    std::reverse_copy(bytes.data() + at, bytes.data() + at + size, native.data() + at);
    if (piece.dtype == DataType::kBool && native.data()[at] != std::byte{0}) native.data()[at] = std::byte{1};
  }
  return {piece, std::move(native).freeze()};
}

std::vector<StoredArray> open_arrays(const std::string& path) {
  const std::string start = at_place(quote(path), [&] { return start_of(path); });
  if (starts_zip(start) && extension_of(path) != ".raw") return open_npz(path);
  std::vector<StoredArray> arrays;
  arrays.push_back(open_single(path, start));
  return arrays;
}

bool has_array_extension(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".npz" || extension == ".npy" || extension == ".pb" || extension == ".raw";
}

void refuse_known_file(std::string_view start, bool may_be_data) {
  const KnownFile* known = identify_file(std::as_bytes(std::span(start)));
  if (known == nullptr || known->kind == FileKind::kArrays) return;
  require(known->kind != FileKind::kStandIn, "{}", known->explanation());
  require(may_be_data, "it is a model or its weights ({}), and data is needed here; save tensors with numpy.savez",
          known->name);
}

bool is_numpy_file(const std::string& path) {
  const std::string start = at_place(quote(path), [&] { return start_of(path); });
  return start.starts_with(kNpyMagic) || starts_zip(start);
}

}  // namespace npuc::arrays
