#pragma once

#include "core/ir/op_table.h"
#include "core/ir/ops/bounds.h"
#include "serializer/onnx/graph_writer.h"

// An exporter writes one IR op as the ONNX op that means the same, or as several where ONNX has none, and gives the
// names of its results. What Qualcomm's compiler needs beyond that is in the graph already: see delegate/workarounds/.
namespace npuc::frontend {

using Exporters = OpTable<Names(GraphWriter&)>;

const Exporters& all_exporters();

void add_elementwise_exporters(Exporters& table);
void add_movement_exporters(Exporters& table);
void add_reduction_exporters(Exporters& table);
void add_sampling_exporters(Exporters& table);
void add_weighted_exporters(Exporters& table);

std::string write_clamp(GraphWriter& w, const std::string& x, const ops::Bounds& bounds);

// As Squeeze or Unsqueeze if it only drops or adds axes of size 1, and as nothing if the shapes are equal.
std::string write_reshape(GraphWriter& w, const std::string& x, const Shape& from, const Shape& to);

// The same for a step inside one op: a quantized `x` of this type stays quantized.
std::string write_inner_reshape(GraphWriter& w, const std::string& x, const TensorType& type, const Shape& to);
std::string write_inner_transpose(GraphWriter& w, const std::string& x, const TensorType& type,
                                  const Ints& permutation);

inline int64_t as_int(bool flag) { return flag ? 1 : 0; }

inline Ints joined(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace npuc::frontend
