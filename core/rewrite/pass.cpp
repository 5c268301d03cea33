#include "core/rewrite/pass.h"

#include <algorithm>
#include <map>

#include "core/ir/verifier.h"
#include "core/support/interruption.h"
#include "core/support/text.h"

namespace npuc {
namespace {

constexpr int kMostRounds = 200;
constexpr size_t kMostPatchesPerNode = 200;

RewriteResult try_rewrite(const Rewrite& rewrite, const Graph& graph, const Node& node) {
  check_interruption();
  try {
    return rewrite(graph, node);
  } catch (const Error& error) {
    fail("{}: {}", describe(node), error.what());
  }
}

bool apply_everywhere(const Rewrite& rewrite, std::string_view name, Remark::Kind kind, Graph& graph, Report& report) {
  const std::vector<NodeId> order = graph.sorted_nodes();
  std::vector<NodeId> pending(order.rbegin(), order.rend());
  std::map<NodeId, std::string> declined;
  size_t patches = 0;
  while (!pending.empty()) {
    const Node& node = graph.node(pending.back());
    pending.pop_back();
    if (graph.is_removed(node.id)) continue;
    RewriteResult result = try_rewrite(rewrite, graph, node);
    if (auto* reason = std::get_if<Declined>(&result)) declined[node.id] = std::move(reason->reason);
    auto* patch = std::get_if<Patch>(&result);
    if (patch == nullptr) continue;

    if (++patches > kMostPatchesPerNode * order.size())
      fail("internal error: it does not settle at {}", describe(node));
    if (!patch->message().empty()) report.push_back({kind, std::string(name), patch->sources(), patch->message()});
    const std::vector<NodeId> affected = std::move(*patch).apply(graph);
    pending.insert(pending.end(), affected.rbegin(), affected.rend());
  }
  for (auto& [id, reason] : declined) {
    if (graph.is_removed(id)) continue;
    report.push_back({Remark::Kind::kDeclined, std::string(name), graph.node(id).sources, std::move(reason)});
  }
  return patches > 0;
}

}  // namespace

Pass rewrite_pass(std::string_view name, Rewrite rewrite, Pass::Role role) {
  const Remark::Kind kind = Pass{.role = role}.may_change_values() ? Remark::Kind::kRepair : Remark::Kind::kRewrite;
  const auto run = [=, rewrite = std::move(rewrite)](Graph& graph, Report& report) {
    return apply_everywhere(rewrite, name, kind, graph, report);
  };
  return {name, run, role};
}

PassRunner PassRunner::listing(Report& report, std::vector<Pass>& passes) {
  PassRunner runner(report);
  runner.listed_ = &passes;
  return runner;
}

bool PassRunner::run(const Pass& pass, Graph& graph, Report& declined) {
  if (listed_ != nullptr) {
    listed_->push_back(pass);
    return false;
  }
  if (std::find(disabled_.begin(), disabled_.end(), pass.name) != disabled_.end()) return false;
  Report remarks;
  bool changed = false;
  try {
    changed = pass.run(graph, remarks);
    if (changed) {
      graph.compact();
      verify(graph);
    }
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    fail("{} (in the pass {})", error.what(), pass.name);
  }
  for (Remark& remark : remarks)
    (remark.kind == Remark::Kind::kDeclined ? declined : *report_).push_back(std::move(remark));
  if (changed && observer_) observer_(pass, graph);
  return changed;
}

bool PassRunner::run(const Pass& pass, Graph& graph) { return run(pass, graph, *report_); }

void PassRunner::run_once(std::span<const Pass> passes, Graph& graph) {
  for (const Pass& pass : passes) run(pass, graph);
}

void PassRunner::settle(std::span<const Pass> passes, Graph& graph) {
  std::vector<std::string> firing;
  for (int round = 0; round < kMostRounds; ++round) {
    Report declined;
    firing.clear();
    for (const Pass& pass : passes) {
      if (run(pass, graph, declined)) firing.emplace_back(pass.name);
    }
    if (firing.empty()) {
      std::erase_if(*report_, [&](const Remark& remark) {
        const auto made_it = [&](const Pass& pass) { return pass.name == remark.topic; };
        return remark.kind == Remark::Kind::kDeclined && std::any_of(passes.begin(), passes.end(), made_it);
      });
      report_->insert(report_->end(), declined.begin(), declined.end());
      return;
    }
  }
  fail("internal error: the rewrites do not settle; still firing: {}", join(firing));
}

}  // namespace npuc
