#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "frontend/file/model.h"

namespace npuc::frontend {

using NameSet = std::unordered_set<std::string_view>;
using Producers = std::unordered_map<std::string_view, const OnnxNode*>;

// Fails if two nodes write one tensor.
Producers producers_of(const OnnxGraph& graph);

// The nodes that compute `wanted` when `given` are at hand, each after those that it reads and otherwise in the file's
// order. Fails on a cycle.
std::vector<const OnnxNode*> schedule(const OnnxGraph& graph, const Names& wanted, const NameSet& given = {});

Names names_of(const std::vector<ValueInfo>& infos);

}  // namespace npuc::frontend
