#include "frontend/file/external_data.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "core/support/error.h"
#include "core/support/mapped_file.h"
#include "core/support/text.h"

namespace npuc::frontend {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path.empty() ? "." : path, error);
  if (error) fail("cannot read its external data {}: {}", quote(path.string()), error.message());
  return result;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

size_t number_or(const std::map<std::string, std::string>& entries, const std::string& key, size_t otherwise) {
  const auto found = entries.find(key);
  if (found == entries.end()) return otherwise;
  const std::string& text = found->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) fail("its {} is {}", key, quote(text));
  return number;
}

}  // namespace

std::string ExternalData::path_of(const std::string& location) const {
  require(!model_path_.empty(), "it is external data, which needs the model to be read from a file");
  const fs::path folder = fs::path(model_path_).parent_path();
  const fs::path relative = fs::path(location).lexically_normal();
  const bool stays = !relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
                     location.find('\0') == std::string::npos;
  if (stays) {
    // In a Hugging Face cache the model and its data are both links into one other folder.
    const fs::path file = resolved(folder / relative);
    if (is_inside(file, resolved(folder)) || file.parent_path() == resolved(model_path_).parent_path()) {
      return folder / relative;
    }
  }
  fail("its external data {} lies outside the model's folder; put the file beside the model", quote(location));
}

ExternalData::File ExternalData::open(const std::string& location) {
  constexpr size_t kLargeBytes = size_t{4} << 20U;
  constexpr int kMostKeptOpen = 256;  // A model may have a file for each tensor, and a process has few descriptors.
  const std::string path = path_of(location);
  if (!fs::is_regular_file(path)) fail("its external data {} is not a file", quote(path));
  const OpenFile file(path);
  if (file.size() >= kLargeBytes && kept_open_ < kMostKeptOpen) {
    ++kept_open_;
    return {file.size(), [file](size_t offset, size_t length) { return file.read(offset, length); }};
  }
  const Buffer whole = file.read(0, file.size());
  return {whole.size(), [whole](size_t offset, size_t length) { return whole.slice(offset, length); }};
}

std::function<Buffer()> ExternalData::find(const std::map<std::string, std::string>& entries) {
  require(entries.contains("location"), "it is external data with no location");
  const std::string& location = entries.at("location");
  if (!by_location_.contains(location)) by_location_.emplace(location, open(location));
  const File& file = by_location_.at(location);
  const size_t offset = number_or(entries, "offset", 0);
  const size_t length = number_or(entries, "length", file.size - std::min(offset, file.size));
  if (offset > file.size || length > file.size - offset) {
    fail("it takes {} bytes at offset {} of {}, which has only {}; the file is incomplete, or a Git LFS pointer",
         length, offset, quote(location), file.size);
  }
  return [read = file.read, offset, length] { return read(offset, length); };
}

std::vector<std::string> ExternalData::files() const {
  std::vector<std::string> paths;
  paths.reserve(by_location_.size());
  for (const auto& [location, file] : by_location_) paths.push_back(path_of(location));
  return paths;
}

}  // namespace npuc::frontend
