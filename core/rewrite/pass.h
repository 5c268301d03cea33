#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/report.h"
#include "core/rewrite/rewrite.h"

namespace npuc {

using Rewrite = std::function<RewriteResult(const Graph&, const Node&)>;

struct Pass {
  enum class Role : uint8_t {
    kOptional,        // Keeps the meaning, and may be disabled.
    kRequired,        // Keeps the meaning, and later stages rely on it.
    kRepair,          // Required, and may change values.
    kOptionalRepair,  // May change values, and may be disabled.
  };

  std::string_view name;                     // Users give it to --disable-pass, so it must not change.
  std::function<bool(Graph&, Report&)> run;  // Tells whether the graph changed.
  Role role = Role::kOptional;

  bool is_optional() const { return role == Role::kOptional || role == Role::kOptionalRepair; }
  bool may_change_values() const { return role == Role::kRepair || role == Role::kOptionalRepair; }
};

// A pass that applies the rewrite until it matches nowhere.
Pass rewrite_pass(std::string_view name, Rewrite rewrite, Pass::Role role = Pass::Role::kOptional);

// Runs passes, and verifies the graph after each that changed it.
class PassRunner {
 public:
  using Observer = std::function<void(const Pass&, const Graph&)>;

  // The observer sees the graph after each pass that changed it.
  explicit PassRunner(Report& report, std::vector<std::string> disabled = {}, Observer observer = {})
      : report_(&report), disabled_(std::move(disabled)), observer_(std::move(observer)) {}

  // A runner that runs nothing, and notes each pass that it is given.
  static PassRunner listing(Report& report, std::vector<Pass>& passes);

  Report& report() const { return *report_; }

  bool run(const Pass& pass, Graph& graph);
  void run_once(std::span<const Pass> passes, Graph& graph);

  // Repeats the passes until nothing changes. Only rewrites that are still declined at the end are reported, and they
  // replace what the same passes declined before.
  void settle(std::span<const Pass> passes, Graph& graph);

 private:
  bool run(const Pass& pass, Graph& graph, Report& declined);

  Report* report_;
  std::vector<std::string> disabled_;
  Observer observer_;
  std::vector<Pass>* listed_ = nullptr;
};

}  // namespace npuc
