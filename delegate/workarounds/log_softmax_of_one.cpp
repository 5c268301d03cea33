// A float LogSoftmax over one element is miscomputed. It becomes x - x. Exact.
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/reduction.h"
#include "delegate/target/legality.h"
#include "delegate/workarounds/parts.h"
#include "delegate/workarounds/workaround.h"

namespace npuc::workarounds {
namespace {

RewriteResult rewrite_log_softmax_of_one(const Graph& graph, const Node& node, const Target& target) {
  if (!node.op.is<ops::Softmax>() || !needs_workaround(target, graph, node)) return kNoMatch;
  return Patch(graph, node)
      .rebuild(node, ops::Binary{Kind::kSub}, {node.input(), node.input()})
      .say("LogSoftmax over one element became x - x");
}

}  // namespace

const Workaround& log_softmax_of_one() {
  static constexpr Workaround kWorkaround{
      .name = "log-softmax-of-one", .wheel = "2.7.0", .rewrite = rewrite_log_softmax_of_one};
  return kWorkaround;
}

}  // namespace npuc::workarounds
