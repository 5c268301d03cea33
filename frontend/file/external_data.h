#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/support/buffer.h"

namespace npuc::frontend {

// The files that hold a model's weights. A large one is read a tensor at a time, when that is imported, so a weight
// that a rewrite replaces is not held twice.
class ExternalData {
 public:
  // The path is empty for a model from memory, which cannot have external data.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  // Takes a TensorProto's external_data entries, and gives what reads its bytes. Refuses a location outside the model's
  // folder.
  std::function<Buffer()> find(const std::map<std::string, std::string>& entries);

  std::vector<std::string> files() const;

 private:
  struct File {
    size_t size = 0;
    std::function<Buffer(size_t offset, size_t length)> read;
  };

  std::string path_of(const std::string& location) const;
  File open(const std::string& location);

  std::string model_path_;
  std::map<std::string, File> by_location_;
  int kept_open_ = 0;
};

}  // namespace npuc::frontend
