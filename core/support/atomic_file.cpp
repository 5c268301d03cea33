#include "core/support/atomic_file.h"

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path result = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : result;
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  require(!path.empty(), "cannot write a file with an empty name");
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_with_errno();
    return;
  }

  const fs::path destination = resolved(path);
  destination_ = destination;
  // A file with no name vanishes even if we are killed. It gets its name through /proc.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(destination.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    temporary_ = temporary_name();
    descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_with_errno();
  if (exists) fchmod(descriptor_, existing.st_mode & 0777U);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::prepare() {
  if (destination_.empty()) return;
  if (fsync(descriptor_) != 0) fail_with_errno();
  if (temporary_.empty()) {
    const std::string name = temporary_name();
    const std::string handle = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_with_errno();
    temporary_ = name;
  }
}

void AtomicFile::commit() {
  if (destination_.empty()) return;
  prepare();
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
}

void AtomicFile::fail_with_errno() const {
  const int error = errno;
  fail("cannot write {}: {}", quote(path_), std::strerror(error));
}

std::string AtomicFile::temporary_name() const {
  static std::atomic<unsigned> counter = 0;
  return fs::path(destination_).replace_filename(fmt::format(".npuc-{}-{}.part", getpid(), counter++));
}

bool same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  return fs::equivalent(a, b, error) || resolved(a) == resolved(b);
}

}  // namespace npuc
