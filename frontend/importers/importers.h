#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "frontend/node_view.h"

// An importer turns one ONNX node into IR ops, whatever its opset. Each file here has a family of them.
namespace npuc::frontend {

inline constexpr int64_t kNewestOpset = 27;

// A value for each of the node's outputs. Those that the node does not name are dropped.
struct Results {
  Results(ValueId value) : values{value} {}        // NOLINT(google-explicit-constructor)
  Results(Values all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Results(ValueId value, ElementType given) : values{value}, types{given} {}
  Results(Values all, std::vector<ElementType> given) : values(std::move(all)), types(std::move(given)) {}

  static Results sequence(Values items) {
    Results results(std::move(items));
    results.is_sequence = true;
    return results;
  }

  Values values;
  std::vector<ElementType> types;  // The ONNX types of the first outputs. The others follow from the operands'.
  bool is_sequence = false;        // One output holds all the values.
  bool is_noise = false;           // The value only stands in for random numbers, which the caller would have to give.
};

using Importer = std::function<Results(NodeView&, Builder&)>;
using Importers = std::unordered_map<std::string, Importer>;  // By qualified_op_type().

// "Conv", "com.microsoft.Gelu"
std::string qualified_op_type(const OnnxNode& node);

const Importers& all_importers();
const Importer* find_importer(const OnnxNode& node);

void add_attention_importers(Importers& table);
void add_constant_importers(Importers& table);
void add_einsum_importer(Importers& table);
void add_elementwise_importers(Importers& table);
void add_fourier_importers(Importers& table);
void add_fused_attention_importers(Importers& table);
void add_indexing_importers(Importers& table);
void add_movement_importers(Importers& table);
void add_normalization_importers(Importers& table);
void add_overlap_add_importer(Importers& table);
void add_product_importers(Importers& table);
void add_qoperator_importers(Importers& table);
void add_quantization_importers(Importers& table);
void add_recurrent_importers(Importers& table);
void add_reduction_importers(Importers& table);
void add_retired_importers(Importers& table);
void add_sampling_importers(Importers& table);
void add_sequence_importers(Importers& table);
void add_window_importers(Importers& table);

}  // namespace npuc::frontend
