#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/report.h"
#include "validate/device/tracer.h"

namespace npuc::device {

// Makes the graph that ships from the plain one, without these speed passes. Reports what each of the others rewrote.
using SpeedUp = std::function<Graph(Graph plain, const std::vector<std::string>& left_out, Report& rewrites)>;

// The first answer to a fault in what a speed pass wrote: to do without that pass.
class SpeedFallback {
 public:
  explicit SpeedFallback(SpeedUp speed_up) : speed_up_(std::move(speed_up)) {}

  Graph speed_up(Graph plain);

  // Leaves out the passes that wrote these nodes of the user's model; or, if none says so, all that did anything.
  void leave_out(const Sources& sources, const std::string& symptom);

  // If a fault that was blamed on a pass lay in these nodes themselves, the passes are tried again, once.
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
