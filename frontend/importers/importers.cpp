#include "frontend/importers/importers.h"

namespace npuc::frontend {

std::string qualified_op_type(const OnnxNode& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

const Importers& all_importers() {
  static const Importers kImporters = [] {
    Importers table;
    for (const auto add :
         {add_attention_importers, add_constant_importers, add_einsum_importer, add_elementwise_importers,
          add_fourier_importers, add_fused_attention_importers, add_indexing_importers, add_movement_importers,
          add_normalization_importers, add_overlap_add_importer, add_product_importers, add_qoperator_importers,
          add_quantization_importers, add_recurrent_importers, add_reduction_importers, add_retired_importers,
          add_sampling_importers, add_sequence_importers, add_window_importers}) {
      add(table);
    }
    return table;
  }();
  return kImporters;
}

const Importer* find_importer(const OnnxNode& node) {
  const auto found = all_importers().find(qualified_op_type(node));
  return found != all_importers().end() ? &found->second : nullptr;
}

}  // namespace npuc::frontend
