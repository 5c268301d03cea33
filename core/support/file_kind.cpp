#include "core/support/file_kind.h"

#include <algorithm>

namespace npuc {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view file, size_t offset, std::string_view text) {
  return file.size() >= offset && file.substr(offset).starts_with(text);
}

// A zip file names its first entry at its start, and all of them at its end.
FileKind identify_zip(std::string_view file) {
  constexpr size_t kWindow = 65536;
  const auto names = [&](std::string_view entry) {
    return file.substr(0, kWindow).find(entry) != std::string_view::npos ||
           file.substr(file.size() - std::min(file.size(), kWindow)).find(entry) != std::string_view::npos;
  };
  if (names("dlc.metadata")) return FileKind::kDlc;
  if (names("data.pkl") || names("archive_format") || names("serialized_exported_program")) return FileKind::kPyTorch;
  return names(".npy") ? FileKind::kNumpy : FileKind::kArchive;
}

// A ModelProto starts with a small ir_version, and then one of its other fields.
bool looks_like_onnx(std::string_view file) {
  return file.size() > 2 && file[0] == '\x08' && file[1] > 0 && file[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(file[2]) != std::string_view::npos;
}

// Four small big-endian words: 2, 3, 0 and 1 in those that onnxruntime-qnn 2.4.0 writes.
bool looks_like_qnn_context(std::string_view file) {
  for (size_t word = 0; word < 16; word += 4) {
    if (!has_at(file, word, "\0\0\0"sv)) return false;
  }
  return file.size() > 16 && file[3] > 0 && file[3] < 16 && file[7] > 0;
}

}  // namespace

FileKind identify_file(std::span<const std::byte> bytes) {
  using enum FileKind;
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (has_at(file, 1, "NPUC")) return kContext;
  if (file.starts_with("version https://git-lfs")) return kLfsPointer;
  if (file.starts_with("PK\x03\x04")) return identify_zip(file);
  if (file.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) return kPyTorch;
  if (file.starts_with("\x93NUMPY")) return kNumpy;
  if (file.starts_with("GGUF")) return kGguf;
  if (file.starts_with("\x1f\x8b")) return kArchive;
  if (file.starts_with("\xd5\x0a")) return kDlc;
  if (has_at(file, 4, "TFL3")) return kTfLite;
  if (has_at(file, 4, "ET1")) return kExecuTorch;
  if (has_at(file, 4, "\0\0\0\0{\""sv)) return kSafetensors;
  if (file.starts_with("<!DOCTYPE") || file.starts_with("<!doctype") || file.starts_with("<html")) return kWebPage;
  if (looks_like_qnn_context(file)) return kQnnContext;
  return looks_like_onnx(file) ? kOnnx : kUnknown;
}

std::string_view explain(FileKind kind) {
  using enum FileKind;
  switch (kind) {
    case kContext:
      return "it is an npuc context, which is already compiled; `npuc run` and `npuc inspect` take it";
    case kOnnx:
      return "it is an ONNX model; `npuc compile` makes a context from it";
    case kLfsPointer:
      return "it is a Git LFS pointer that stands in for the real file; run `git lfs pull` to fetch that";
    case kPyTorch:
      return "it is a PyTorch file; `pip install 'npuc[torch]'` lets npuc read the .pt2 of torch.export.save; or "
             "export the model with torch.onnx.export, and compile that";
    case kSafetensors:
      return "it is a safetensors file, which has weights but no graph; export the model to ONNX, and compile that";
    case kGguf:
      return "it is a GGUF file, which has weights but no graph; export the model to ONNX, and compile that";
    case kTfLite:
      return "it is a TensorFlow Lite model; convert it to ONNX, with tf2onnx for example, and compile that";
    case kExecuTorch:
      return "it is an ExecuTorch program; export the PyTorch model with torch.onnx.export, and compile that";
    case kDlc:
      return "it is a Qualcomm DLC, whose format is closed; compile the ONNX model that it was made from";
    case kQnnContext:
      return "it is one of Qualcomm's own context binaries, whose format is closed; compile the ONNX model that it was "
             "made from";
    case kNumpy:
      return "it holds NumPy arrays, which are data for a model; are the arguments in the right order?";
    case kArchive:
      return "it is a compressed archive; unpack it first";
    case kWebPage:
      return "it is a web page, as a failed download leaves; download the raw file";
    case kUnknown:
      break;
  }
  return "its format is unknown";
}

}  // namespace npuc
