#include "core/support/file_kind.h"

#include <array>

namespace npuc {
namespace {

using enum FileKind;
using namespace std::string_view_literals;

constexpr std::string_view kHasNoGraph = "it has weights but no graph, so export the model to ONNX, and compile that";

constexpr auto kKnownFiles = std::to_array<KnownFile>({
    {1, "NPUC", kContext, "an npuc context, which is already compiled", "`npuc run` and `npuc inspect` take it"},
    {0, "version https://git-lfs", kStandIn, "a Git LFS pointer", "run `git lfs pull` to fetch the real file"},
    {0, "<!", kStandIn, "a web page, as a failed download leaves", "download the raw file"},
    {0, "\x1f\x8b", kStandIn, "a compressed archive", "unpack it first"},
    {0, "\x93NUMPY", kArrays, "a NumPy array, which is data for a model", "are the arguments in the right order?"},
    {0, "PK\3\4", kOtherModel, "a zip archive",
     "for a PyTorch file, export the model with torch.onnx.export (`pip install 'npuc[torch]'` lets npuc read a .pt2); "
     "for a Qualcomm DLC, compile the ONNX model that it was made from; NumPy's .npz is data for a model"},
    {0, "\x80\x02\x8a\x0a", kOtherModel, "a PyTorch file", "export the model with torch.onnx.export, and compile that"},
    {4, "TFL3", kOtherModel, "a TensorFlow Lite model", "convert it to ONNX, with tf2onnx for example"},
    {4, "\0\0\0\0{\""sv, kOtherModel, "a safetensors file", kHasNoGraph},
    {0, "GGUF", kOtherModel, "a GGUF file", kHasNoGraph},
    {0, "\0\0\0\2\0\0\0"sv, kOtherModel, "one of Qualcomm's own context binaries, whose format is closed",
     "compile the ONNX model that it was made from"},
});

}  // namespace

const KnownFile* identify_file(std::span<const std::byte> bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (const KnownFile& known : kKnownFiles) {
    if (file.size() >= known.offset && file.substr(known.offset).starts_with(known.magic)) return &known;
  }
  return nullptr;
}

bool is_context_file(std::span<const std::byte> bytes) {
  const KnownFile* known = identify_file(bytes);
  return known != nullptr && known->kind == kContext;
}

}  // namespace npuc
