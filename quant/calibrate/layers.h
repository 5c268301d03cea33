#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/graph.h"

namespace npuc::calibrate {

using LayerId = size_t;

// The nodes that came from one node of the user's model. Where those are several products and the arithmetic between
// them, as the steps of an LSTM are, they make two layers: SOURCE:products and SOURCE:rest.
inline constexpr std::array<std::string_view, 2> kLayerSuffixes = {":products", ":rest"};

struct Layer {
  std::string name;
  std::string source;
  std::vector<NodeId> nodes;
};

// A view has no arithmetic of its own, and so no layer.
class Layers : public std::vector<Layer> {
 public:
  explicit Layers(const Graph& graph);

  std::optional<LayerId> layer_of(NodeId node) const { return by_node_[index_of(node)]; }
  // A name that no layer has stands for the layers that its node was fused or split into.
  std::set<LayerId> matching(const std::string& glob) const;

 private:
  std::vector<std::optional<LayerId>> by_node_;
  std::map<std::string, LayerId> by_name_;
  std::map<std::string, std::set<LayerId>> by_fused_name_;
};

std::string layer_name(const Node& node);

}  // namespace npuc::calibrate
