#include "serializer/arrays/byte_source.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <sys/stat.h>
#include <zip.h>

#include "core/support/error.h"
#include "core/support/mapped_file.h"

namespace npuc::arrays {
namespace {

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path) : path_(path), file_(std::fopen(path.c_str(), "rbe"), &std::fclose) {
    struct stat status{};
    if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail("it cannot be read: {}", std::strerror(errno));
    require(S_ISREG(status.st_mode), "it is not a regular file");
    size_ = status.st_size;
  }

  int64_t remaining() const override { return size_ - position_; }

  Buffer read_rest() override {
    Buffer rest = map_file(path_).slice(position_, remaining());
    position_ = size_;
    return rest;
  }

 private:
  void read_into(std::span<std::byte> bytes) override {
    require(std::fread(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size(), "it could not be read to its end");
    position_ += std::ssize(bytes);
  }

  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  int64_t size_ = 0;
  int64_t position_ = 0;
};

class BufferSource final : public ByteSource {
 public:
  explicit BufferSource(Buffer bytes) : rest_(std::move(bytes)) {}

  int64_t remaining() const override { return std::ssize(rest_); }

 private:
  void read_into(std::span<std::byte> bytes) override {
    std::copy_n(rest_.data(), bytes.size(), bytes.data());
    rest_ = rest_.slice(bytes.size(), rest_.size() - bytes.size());
  }

  Buffer rest_;
};

class ZipSource final : public ByteSource {
 public:
  ZipSource(std::shared_ptr<zip_t> archive, const zip_stat_t& entry)
      : archive_(std::move(archive)), index_(entry.index), remaining_(static_cast<int64_t>(entry.size)) {}

  int64_t remaining() const override { return remaining_; }

 private:
  void read_into(std::span<std::byte> bytes) override {
    if (!file_) file_.reset(zip_fopen_index(archive_.get(), index_, 0));
    if (!file_) fail("it cannot be unpacked: {}", zip_strerror(archive_.get()));
    remaining_ -= std::ssize(bytes);
    // libzip compares the checksum only on a read past the end.
    std::byte beyond{};
    if (zip_fread(file_.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
        (remaining_ == 0 && zip_fread(file_.get(), &beyond, 1) != 0)) {
      fail("it is damaged: {}", zip_file_strerror(file_.get()));
    }
  }

  std::shared_ptr<zip_t> archive_;
  zip_uint64_t index_;
  int64_t remaining_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_{nullptr, &zip_fclose};
};

// libzip refuses a whole archive if a name is marked as UTF-8 and has a control code, as NumPy writes a tensor name
// with both an accent and an escape. Names are taken as bytes anyway, so this opens a copy without the marks.
zip_t* open_unmarked(const std::string& path) {
  constexpr size_t kEndRecord = 22;
  constexpr size_t kEntry = 46;
  const Buffer file = map_file(path);
  const std::string_view bytes = as_text(file);
  const auto number = [&](size_t at, size_t size) {
    size_t value = 0;
    while (size-- > 0) value = value << 8U | static_cast<unsigned char>(bytes[at + size]);
    return value;
  };
  if (bytes.size() < kEndRecord || !bytes.substr(bytes.size() - kEndRecord).starts_with("PK\5\6")) return nullptr;
  auto* copy = static_cast<char*>(std::malloc(bytes.size()));  // libzip frees it.
  if (copy == nullptr) throw std::bad_alloc();
  bytes.copy(copy, bytes.size());
  for (size_t at = number(bytes.size() - 6, 4); at + kEntry < bytes.size() && bytes.substr(at).starts_with("PK\1\2");
       at += kEntry + number(at + 28, 2) + number(at + 30, 2) + number(at + 32, 2)) {
    copy[at + 9] &= ~0x08;
  }
  zip_source_t* source = zip_source_buffer_create(copy, bytes.size(), 1, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (archive == nullptr) zip_source_free(source);
  return archive;
}

}  // namespace

Buffer ByteSource::read(int64_t size) {
  require(size <= remaining(), "it is cut short by {} bytes", size - remaining());
  MutableBuffer bytes(size);
  if (size > 0) read_into(bytes.as<std::byte>());
  return std::move(bytes).freeze();
}

std::unique_ptr<ByteSource> open_file(const std::string& path) { return std::make_unique<FileSource>(path); }

std::unique_ptr<ByteSource> open_buffer(Buffer bytes) { return std::make_unique<BufferSource>(std::move(bytes)); }

std::vector<ZipMember> open_zip(const std::string& path) {
  constexpr uint64_t kBestCompression = 1100;  // Deflate cannot pass 1032 to 1.
  const auto file_size = static_cast<uint64_t>(FileSource(path).remaining());
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) opened = open_unmarked(path);
  require(opened != nullptr, "it is not a whole zip archive; it may have been cut short");
  const std::shared_ptr<zip_t> archive(opened, &zip_discard);
  std::vector<ZipMember> members;
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    zip_stat_t entry{};
    if (zip_stat_index(opened, index, ZIP_FL_ENC_RAW, &entry) != 0) fail("it is damaged: {}", zip_strerror(opened));
    require(entry.size / kBestCompression <= file_size, "it is damaged: a member claims {} bytes", entry.size);
    members.push_back({entry.name, std::make_unique<ZipSource>(archive, entry)});
  }
  return members;
}

}  // namespace npuc::arrays
