#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace npuc {

enum class FileKind : uint8_t {
  kContext,
  kOtherModel,
  kArrays,   // NumPy's.
  kStandIn,  // A Git LFS pointer, web page or archive that a download left in place of the file.
};

// A file that people pass by mistake.
struct KnownFile {
  size_t offset;
  std::string_view magic;
  FileKind kind;
  std::string_view name;
  std::string_view advice;  // For one that is given in place of a model.

  std::string explanation() const { return "it is " + std::string(name) + "; " + std::string(advice); }
};

// Null if the first bytes say nothing. This is for wording a refusal: never refuse by it alone.
const KnownFile* identify_file(std::span<const std::byte> bytes);

bool is_context_file(std::span<const std::byte> bytes);

}  // namespace npuc
