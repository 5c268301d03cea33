#pragma once

#include "frontend/import.h"
#include "frontend/input_shapes.h"
#include "frontend/translator.h"

// Cuts a model into the part that --from and --to select, and the rest.
namespace npuc::frontend {

// Fails if --from or --to names no tensor of the model.
void check_cut(const OnnxGraph& graph, const ImportOptions& options);

// The tensors that the selected part gives, each once.
Names outputs_of_cut(const OnnxGraph& graph, const ImportOptions& options);

// Imports as much of what leads to `wanted` as the known input shapes allow, to learn types and constants.
void survey(Translator& translator, const OnnxGraph& graph, const InputShapes& shapes, const Names& wanted);

// The type of a tensor that --from names. Its shape may be open, and its element type undefined.
ValueInfo declare_tensor(const std::string& name, const OnnxGraph& graph, Translator& surveyed);

// What to give --to so that only the nodes that the translator imported are kept. Empty if none are worth keeping.
Names suggest_cut(Translator& translator, const std::vector<const OnnxNode*>& nodes, const Names& outputs);

// The nodes that the cut leaves, as a model of their own.
Model rest_of(const Model& model, const ImportOptions& options);

}  // namespace npuc::frontend
