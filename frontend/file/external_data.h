#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/support/buffer.h"

namespace npuc::frontend {

// The files that hold a model's weights. Each is mapped once.
class ExternalData {
 public:
  // An empty path is a model from memory, which may have none.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  // Takes a TensorProto's external_data entries. Refuses a location outside the model's folder.
  Buffer read(const std::map<std::string, std::string>& entries);

  std::vector<std::string> files() const;

 private:
  std::string path_of(const std::string& location) const;

  std::string model_path_;
  std::map<std::string, Buffer> by_location_;
};

}  // namespace npuc::frontend
