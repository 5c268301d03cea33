#include "validate/device/speed_fallback.h"

#include <algorithm>
#include <set>

namespace npuc::device {
namespace {

bool meet(const Sources& some, const Sources& others) { return std::ranges::find_first_of(some, others) != some.end(); }

}  // namespace

Graph SpeedFallback::speed_up(Graph plain) {
  rewrites_.clear();
  return speed_up_(std::move(plain), left_out_, rewrites_);
}

void SpeedFallback::leave_out(const Sources& sources, const std::string& symptom) {
  std::set<std::string> all;
  std::set<std::string> blamed;
  for (const Remark& rewrite : rewrites_) {
    all.insert(rewrite.topic);
    if (meet(rewrite.sources, sources)) blamed.insert(rewrite.topic);
  }
  for (const std::string& pass : blamed.empty() ? all : blamed) {
    if (std::ranges::count(left_out_, pass) > 0) continue;
    left_out_.push_back(pass);
    remarks_.push_back({Remark::Kind::kMend, "plain-form", sources,
                        fmt::format("{}; so now the graph ships without {}", symptom, pass)});
  }
}

void SpeedFallback::note_mend(const Sources& sources) {
  const auto was_misblamed = [&](const Remark& remark) { return meet(remark.sources, sources); };
  if (has_retried_ || std::ranges::none_of(remarks_, was_misblamed)) return;
  has_retried_ = true;
  left_out_.clear();
  remarks_.clear();
}

std::optional<Stretch> in_plain_graph(const Graph& shipped, const Stretch& nodes, const Graph& plain) {
  const std::vector<NodeId> candidates = plain.sorted_nodes();
  const auto is_same_value = [&](ValueId ours, ValueId theirs) {
    return shipped.value_name(ours) == plain.value_name(theirs) && shipped.type(ours) == plain.type(theirs);
  };
  Stretch twins;
  for (const NodeId id : nodes) {
    const Node& node = shipped.node(id);
    const auto twin = std::ranges::find_if(candidates, [&](NodeId candidate) {
      const Node& other = plain.node(candidate);
      return std::ranges::equal(node.outputs, other.outputs, is_same_value) && node.op == other.op &&
             std::ranges::equal(node.inputs, other.inputs, is_same_value);
    });
    if (twin == candidates.end()) return std::nullopt;
    twins.push_back(*twin);
  }
  return twins;
}

}  // namespace npuc::device
