#pragma once

#include <map>
#include <string>
#include <vector>

#include "quant/calibrate/groups.h"
#include "quant/calibrate/layers.h"
#include "quant/calibrate/scheme.h"

namespace npuc::calibrate {

// As a user writes it.
struct LayerChoice {
  std::string glob;
  Scheme scheme;
};

using Choices = std::map<LayerId, Scheme>;

// What a 16-bit layer writes keeps its 16 bits, so the nodes that read it run in 16 too, unless they have a choice of
// their own.
struct Plan {
  Scheme scheme;
  Choices layers;

  // A copy of the plan, in which `choices` override its own.
  Plan with(const Choices& choices) const;
};

// A plan, worked out for each node.
struct Widths {
  std::vector<Scheme> nodes;
  std::vector<int> groups;
  std::vector<bool> is_chosen;     // By node.
  std::vector<bool> meets_choice;  // By group: a node with a choice reads or writes it.

  Widths(const Graph& graph, const Groups& all_groups, const Layers& layers, const Plan& plan);
};

// Of several that match a layer, the last counts.
Choices resolve(const std::vector<LayerChoice>& choices, const Layers& layers);
// A choice for the nodes of exactly this name.
LayerChoice choice_for(const std::string& name, const Scheme& scheme);

std::vector<size_t> groups_touched_by(const Groups& groups, const Node& node);
std::vector<size_t> groups_widened_by(const Groups& groups, const Node& node);
// Whether the node only passes values on, and so takes them at whatever width they come.
bool follows_its_input(const Groups& groups, const Node& node);

bool is_matched(const std::string& glob, const Node& node);
// Fails on a glob that matches no node of any of the graphs.
void check_choices(const std::vector<Graph>& graphs, const std::vector<LayerChoice>& layers);

}  // namespace npuc::calibrate
