#include "core/support/mapped_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support/error.h"
#include "core/support/memory_limit.h"
#include "core/support/text.h"

namespace npuc {
namespace {

[[noreturn]] void fail_to_read(const std::string& path, int error) {
  fail("cannot read {}: {}", quote(path), std::strerror(error));
}

Buffer read_stream(std::FILE* file, const std::string& path) {
  std::string contents;
  std::array<char, 65536> chunk{};
  while (std::feof(file) == 0) {
    contents.append(chunk.data(), std::fread(chunk.data(), 1, chunk.size(), file));
    if (std::ferror(file) != 0) fail_to_read(path, errno);
  }
  return Buffer::copy_of(std::as_bytes(std::span(contents)));
}

// Calls load(file, size) for a regular file that is not empty.
template <class Load>
Buffer contents_of(const std::string& path, Load load) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), &std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_to_read(path, errno);
  if (S_ISDIR(status.st_mode)) fail_to_read(path, EISDIR);
  if (S_ISFIFO(status.st_mode)) return read_stream(file.get(), path);
  require(S_ISREG(status.st_mode), "cannot read {}: it is not a file", quote(path));

  const auto size = static_cast<size_t>(status.st_size);
  return size == 0 ? Buffer() : load(file.get(), size);
}

}  // namespace

Buffer read_file(const std::string& path) {
  return contents_of(path, [&](std::FILE* file, size_t size) {
    const MemoryLimit limit(0);
    const auto needed = static_cast<int64_t>(size);
    if (needed > limit.bytes()) fail("cannot read {}: it needs {}", quote(path), limit.shortfall(needed));
    MutableBuffer bytes(size);
    const size_t count = std::fread(bytes.data(), 1, size, file);
    if (std::ferror(file) != 0) fail_to_read(path, errno);
    return std::move(bytes).freeze().slice(0, count);
  });
}

OpenFile::OpenFile(const std::string& path) : path_(path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) fail_to_read(path, errno);
  file_.reset(file, &std::fclose);
  struct stat status{};
  if (fstat(fileno(file), &status) != 0) fail_to_read(path, errno);
  size_ = static_cast<size_t>(status.st_size);
  written_ = status.st_mtim;
  const MemoryLimit limit(0);
  if (status.st_size > limit.bytes()) fail("cannot read {}: it needs {}", quote(path), limit.shortfall(status.st_size));
}

Buffer OpenFile::read(size_t offset, size_t length) const {
  MutableBuffer bytes(length);
  size_t done = 0;
  for (ssize_t count = 1; count > 0 && done < length; done += count) {
    count = pread(fileno(file_.get()), bytes.data() + done, length - done, static_cast<off_t>(offset + done));
    if (count < 0) fail_to_read(path_, errno);
  }
  struct stat status{};
  if (fstat(fileno(file_.get()), &status) != 0) fail_to_read(path_, errno);
  require(done == length && static_cast<size_t>(status.st_size) == size_ && status.st_mtim.tv_sec == written_.tv_sec &&
              status.st_mtim.tv_nsec == written_.tv_nsec,
          "{} has been written since the model was loaded; load it again", quote(path_));
  return std::move(bytes).freeze();
}

std::string rereadable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return path;
  const Buffer bytes = read_file(path);
  std::FILE* copy = std::tmpfile();
  if (copy == nullptr || (bytes.size() > 0 && std::fwrite(bytes.data(), bytes.size(), 1, copy) != 1) ||
      std::fflush(copy) != 0) {
    fail_to_read(path, errno);
  }
  return fmt::format("/dev/fd/{}", fileno(copy));
}

Buffer map_file(const std::string& path) {
  return contents_of(path, [&](std::FILE* file, size_t size) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    if (start == MAP_FAILED) fail_to_read(path, errno);
    const std::shared_ptr<const void> mapping(start, [size](void* address) { munmap(address, size); });
    return Buffer(mapping, {static_cast<const std::byte*>(start), size});
  });
}

}  // namespace npuc
