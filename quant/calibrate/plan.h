#pragma once

#include <optional>
#include <string>
#include <vector>

#include "quant/calibrate/groups.h"
#include "quant/calibrate/scheme.h"

namespace npuc::calibrate {

struct LayerChoice {
  std::string glob;
  Scheme scheme;
};

// A node runs in the scheme of the last choice that matches one of its sources. What a 16-bit layer writes keeps its 16
// bits, so the nodes that read it run in 16 too, unless they have a choice of their own.
struct Plan {
  Scheme scheme;
  std::vector<LayerChoice> layers;
};

// A plan, worked out for one graph.
struct Widths {
  std::vector<Scheme> nodes;
  std::vector<int> groups;
  std::vector<bool> is_chosen;     // By node.
  std::vector<bool> meets_choice;  // By group: a node with a choice reads or writes it.

  Widths(const Graph& graph, const Groups& all_groups, const Plan& plan);
};

// The name that a choice uses for the node.
std::string layer_name(const Node& node);

// A choice for the nodes of exactly this name.
LayerChoice choice_for(const std::string& name, const Scheme& scheme);

std::vector<size_t> groups_touched_by(const Groups& groups, const Node& node);
std::vector<size_t> groups_widened_by(const Groups& groups, const Node& node);

bool is_matched(const std::string& glob, const Node& node);

// Fails on a glob that matches no node.
void check_choices(const Graph& graph, const std::vector<LayerChoice>& layers);

}  // namespace npuc::calibrate
