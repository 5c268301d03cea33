#pragma once

#include <string_view>

#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

namespace npuc {

// A rewrite that steers Qualcomm's compiler around a fault of its own. Each is in a file of this folder, which defines
// `const Workaround& npuc::workarounds::<file name>()`, and has a line in api/pipeline/passes.cpp.
struct Workaround {
  std::string_view name;   // Users give it to --disable-pass, so it must not change.
  std::string_view wheel;  // The newest onnxruntime-qnn that was seen to have the fault.
  RewriteResult (*rewrite)(const Graph& graph, const Node& node, const Target& target);
  Pass::Role role = Pass::Role::kOptional;

  // The inverse rewrite, for a workaround that would slow the host. It is applied to the host's graph alone, wherever
  // the form is found, so it must keep every bit.
  RewriteResult (*undo)(const Graph& graph, const Node& node) = nullptr;

  // The workaround as a pass, which leaves alone the nodes that are pinned to the CPU.
  Pass for_target(const Target& target) const {
    const auto on_npu = [rewrite = rewrite, target](const Graph& graph, const Node& node) -> RewriteResult {
      return node.cpu_reason.empty() ? rewrite(graph, node, target) : kNoMatch;
    };
    return rewrite_pass(name, on_npu, role);
  }

  Pass for_host() const {
    const auto on_npu = [undo = undo](const Graph& graph, const Node& node) -> RewriteResult {
      return node.cpu_reason.empty() ? undo(graph, node) : kNoMatch;
    };
    return rewrite_pass("undo-workarounds", on_npu);
  }
};

}  // namespace npuc
