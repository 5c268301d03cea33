#pragma once

#include <cstdio>
#include <ctime>
#include <memory>
#include <string>

#include "core/support/buffer.h"

namespace npuc {

// The whole file, in memory of its own, so that nothing that happens to the file later can change it.
Buffer read_file(const std::string& path);

// A regular file that stays open, so that its parts can be read when they are needed, and let go again.
class OpenFile {
 public:
  explicit OpenFile(const std::string& path);

  size_t size() const { return size_; }

  // Fails if the file has been written since it was opened. Any thread may call it.
  Buffer read(size_t offset, size_t length) const;

 private:
  std::string path_;
  std::shared_ptr<std::FILE> file_;
  size_t size_ = 0;
  std::timespec written_{};
};

// Maps the whole file, for brief use: the bytes change if the file is written. A pipe is read into memory.
Buffer map_file(const std::string& path);

// The path itself, or if it is a pipe, that of a copy which can be read many times and lasts as long as the process.
std::string rereadable(const std::string& path);

}  // namespace npuc
