#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace npuc {

// Writes a file whole or not at all. The bytes go to a temporary file in the same folder, which commit() renames
// over the path, so a process that has the old file mapped is not disturbed. Without commit() nothing is left.
// A path that names a device or a pipe is written in place.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  // Brings the bytes to the disk under a temporary name, so that only the renaming is left for commit().
  void prepare();
  void commit();

  const std::string& path() const { return path_; }

 private:
  [[noreturn]] void fail_with_errno() const;
  std::string temporary_name() const;

  std::string path_;
  std::string destination_;  // path_ with symbolic links followed; empty when writing in place
  std::string temporary_;    // empty while the file has no name
  int descriptor_ = -1;
};

// Whether both paths lead to one file, or would once it is written.
bool same_file(const std::string& a, const std::string& b);

}  // namespace npuc
