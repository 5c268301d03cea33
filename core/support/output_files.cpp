#include "core/support/output_files.h"

#include <algorithm>
#include <filesystem>

#include "core/support/atomic_file.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc {

void OutputFiles::try_out(std::vector<std::string> inputs, const std::vector<std::string>& outputs) {
  OutputFiles files(std::move(inputs));
  for (const std::string& path : outputs) {
    // Pipes are skipped: opening one would wait for its reader, and closing it would end that reader.
    std::error_code error;
    if (!path.empty() && !std::filesystem::is_fifo(path, error)) files.open(path);
  }
}

AtomicFile& OutputFiles::open(const std::string& path) {
  const auto is_it = [&](const std::string& other) {
    return path != "/dev/null" && !other.empty() && same_file(other, path);
  };
  if (std::ranges::any_of(inputs_, is_it)) fail_usage("{} is also an input; choose another name", quote(path));
  if (std::ranges::any_of(files_, is_it, &AtomicFile::path))
    fail_usage("two outputs would be written to {}", quote(path));
  return files_.emplace_back(path);
}

// Every step that can fail on a full disk comes before the first file is replaced.
void OutputFiles::commit() {
  for (AtomicFile& file : files_) file.prepare();
  for (AtomicFile& file : files_) file.commit();
}

void remember_paths(const std::vector<std::string>& paths, std::vector<std::string>& kept) {
  for (const std::string& path : paths) {
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(path, error);
    kept.push_back(error ? path : absolute.string());
  }
}

}  // namespace npuc
