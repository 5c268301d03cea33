#include "npuc/source_model.h"

#include <algorithm>

#include "api/compiler/internal.h"
#include "core/support/output_files.h"
#include "core/support/text.h"

namespace npuc {

SourceModel SourceModel::load(const std::string& path) {
  State state{OnnxModel::load(path)};
  remember_paths(state.onnx.files(), state.files);
  return SourceAccess::make(std::move(state));
}

SourceModel SourceModel::from_bytes(std::span<const std::byte> bytes) {
  return SourceAccess::make({OnnxModel::parse(Buffer::copy_of(bytes))});
}

std::vector<ImportOptions> import_variants(const ModelOptions& options) {
  constexpr size_t kMostGraphs = 256;
  std::vector<ImportOptions> variants = {
      {options.input_shapes, {}, options.cut_from, options.cut_to, options.max_memory, options.input_values}};
  for (const auto& [name, values] : options.dims) {
    if (values.empty()) fail_usage("the dimension {} was given no value", quote(name));
    if (variants.size() * values.size() > kMostGraphs)
      fail_usage("the values of --dim make more than {} graphs", kMostGraphs);
    std::vector<ImportOptions> combined;
    for (const ImportOptions& variant : variants) {
      for (auto value = values.begin(); value != values.end(); ++value) {
        if (std::find(values.begin(), value, *value) == value) combined.emplace_back(variant).dims[name] = *value;
      }
    }
    variants = std::move(combined);
  }
  return variants;
}

}  // namespace npuc
