#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace npuc {

// What people pass by mistake. These are guesses from a few bytes, for wording a refusal: never refuse by them alone.
enum class FileKind : uint8_t {
  kUnknown,
  kContext,
  kOnnx,
  kLfsPointer,
  kPyTorch,
  kSafetensors,
  kGguf,
  kTfLite,
  kExecuTorch,
  kDlc,
  kQnnContext,
  kNumpy,
  kArchive,
  kWebPage,
};

FileKind identify_file(std::span<const std::byte> bytes);

// What the file is and what to do about it: "it is a Git LFS pointer, ...; run `git lfs pull` ...".
std::string_view explain(FileKind kind);

}  // namespace npuc
