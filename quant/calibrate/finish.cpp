#include "quant/calibrate/finish.h"

#include "api/pipeline/advice.h"
#include "canonicalize/canonicalize.h"
#include "core/ir/naming.h"
#include "delegate/delegate.h"
#include "quant/quant.h"

namespace npuc::calibrate {

Graph finish(Graph graph, const Target& target, Report& report) {
  graph.compact();
  PassRunner runner(report);
  canonicalize(graph, {target}, runner);
  legalize_encodings(graph, runner, target);
  name_values(graph);
  return graph;
}

Report placement_remarks(const Graph& finished, const Target& target) {
  Report ignored;
  PassRunner runner(ignored);
  Report report;
  advise(lower(finished, target, runner, report), report);
  return report;
}

}  // namespace npuc::calibrate
