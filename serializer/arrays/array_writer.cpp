#include "serializer/arrays/array_writer.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include <unistd.h>
#include <zlib.h>

#include "core/support/text.h"
#include "serializer/arrays/npy.h"
#include "serializer/arrays/zip_writer.h"

namespace npuc {
namespace {

constexpr int64_t kMostHeldBytes = int64_t{8} << 20;
constexpr int64_t kBytesPerBuffer = 256;  // The memory that even an empty buffer takes.

// Opens a temporary file beside the output, where there must be room anyway. The system's temporary folder may be in
// memory.
std::FILE* nameless_file(const std::string& output) {
  std::string name = std::filesystem::path(output).replace_filename(".npuc-XXXXXX");
  const int descriptor = output.starts_with("/dev/") ? -1 : mkstemp(name.data());
  if (descriptor < 0) return std::tmpfile();
  unlink(name.c_str());
  return fdopen(descriptor, "w+b");
}

TensorType stacked(TensorType type, int64_t samples, Stacking stacking) {
  if (stacking == Stacking::kSingle && samples == 1) return type;
  if (stacking == Stacking::kFirstAxis && type.rank() > 0) {
    type.shape[0] *= samples;
  } else {
    type.shape.insert(type.shape.begin(), samples);
  }
  return type;
}

}  // namespace

void ArrayWriter::append(const std::string& name, const Tensor& sample) {
  const auto [entry, is_new] = index_.try_emplace(name, arrays_.size());
  if (is_new) arrays_.push_back({name, sample.type.stored()});
  Array& array = arrays_[entry->second];
  require(array.sample_type == sample.type.stored(), "{} changes its type between samples", quote(name));
  held_bytes_ += sample.type.bytes() + kBytesPerBuffer;
  if (held_bytes_ <= kMostHeldBytes) {
    array.held.push_back(sample.data);
  } else {
    array.spilled.push_back(spill(sample.data));
  }
}

int64_t ArrayWriter::spill(const Buffer& bytes) {
  if (!spill_) spill_.reset(nameless_file(file_.path()));
  if (!spill_ || (bytes.size() > 0 && std::fwrite(bytes.data(), bytes.size(), 1, spill_.get()) != 1)) {
    fail("cannot write {}: {}", quote(file_.path()), std::strerror(errno));
  }
  spilled_bytes_ += std::ssize(bytes);
  return spilled_bytes_ - std::ssize(bytes);
}

void ArrayWriter::for_each_piece(const Array& array, Stacking stacking,
                                 const std::function<void(std::span<const std::byte>)>& visit) {
  const int64_t samples = std::ssize(array.held) + std::ssize(array.spilled);
  const std::string header = arrays::npy_header(stacked(array.sample_type, samples, stacking));
  visit(std::as_bytes(std::span(header)));
  if (array.sample_type.bytes() == 0) return;
  for (const Buffer& sample : array.held) visit(sample.bytes());
  std::vector<std::byte> sample(array.spilled.empty() ? 0 : array.sample_type.bytes());
  for (const int64_t offset : array.spilled) {
    if (std::fseek(spill_.get(), offset, SEEK_SET) != 0 ||
        std::fread(sample.data(), sample.size(), 1, spill_.get()) != 1) {
      fail("cannot write {}: {}", quote(file_.path()), std::strerror(errno));
    }
    visit(sample);
  }
}

void ArrayWriter::finish(Stacking stacking) {
  const auto write = [&](std::span<const std::byte> bytes) { file_.write(bytes); };
  if (file_.path().ends_with(".npy")) {
    require(arrays_.size() == 1, "{} cannot hold {} arrays; write an .npz", quote(file_.path()), arrays_.size());
    for_each_piece(arrays_[0], stacking, write);
  } else {
    arrays::ZipWriter zip(file_);
    for (const Array& array : arrays_) {
      uint64_t size = 0;
      uLong crc = 0;
      for_each_piece(array, stacking, [&](std::span<const std::byte> bytes) {
        size += bytes.size();
        crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
      });
      zip.begin_member(array.name + ".npy", size, static_cast<uint32_t>(crc));
      for_each_piece(array, stacking, write);
    }
    zip.finish();
  }
}

}  // namespace npuc
