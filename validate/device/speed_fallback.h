#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/report.h"
#include "validate/device/tracer.h"

namespace npuc::device {

// Makes the graph that ships by running the speed passes, but for `left_out`, on the plain graph. Reports what each
// pass rewrote.
using SpeedUp = std::function<Graph(Graph plain, const std::vector<std::string>& left_out, Report& rewrites)>;

// Leaves out a speed pass when the nodes that it wrote show a fault. This is tried before any other mend.
class SpeedFallback {
 public:
  explicit SpeedFallback(SpeedUp speed_up) : speed_up_(std::move(speed_up)) {}

  Graph speed_up(Graph plain);

  // Leaves out the passes that rewrote these nodes of the user's model. If no pass reported them, it leaves out every
  // pass that changed anything.
  void leave_out(const Sources& sources, const std::string& symptom);

  // Notes that these nodes got a mend of their own. If a pass was left out because of them, it was blamed wrongly, so
  // all passes are enabled again. That happens only once.
  void note_mend(const Sources& sources);

  const Report& remarks() const { return remarks_; }

 private:
  SpeedUp speed_up_;
  Report rewrites_;
  std::vector<std::string> left_out_;
  Report remarks_;
  bool has_retried_ = false;
};

// The same nodes in the plain graph, unless a speed pass wrote one of them.
std::optional<Stretch> in_plain_graph(const Graph& shipped, const Stretch& nodes, const Graph& plain);

}  // namespace npuc::device
