#include "serializer/arrays/wrong_files.h"

#include "core/support/file_kind.h"

namespace npuc::arrays {

std::string_view explain_as_data(std::string_view bytes) {
  using enum FileKind;
  switch (const FileKind kind = identify_file(std::as_bytes(std::span(bytes)))) {
    case kPyTorch:
      return "it is a PyTorch file; save the tensors with numpy.savez";
    case kSafetensors:
      return "it is a safetensors file; save the tensors with numpy.savez";
    case kContext:
    case kOnnx:
    case kGguf:
    case kTfLite:
    case kExecuTorch:
    case kDlc:
    case kQnnContext:
      return "it is a model, and data is needed here; are the arguments in the right order?";
    case kLfsPointer:
    case kArchive:
    case kWebPage:
      return explain(kind);
    case kNumpy:
    case kUnknown:
      break;
  }
  return {};
}

}  // namespace npuc::arrays
