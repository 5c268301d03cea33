#include "delegate/target/op_page.h"

#include <map>

#include "core/support/text.h"
#include "delegate/target/rule.h"

namespace npuc {
namespace {

constexpr std::string_view kIntroduction = R"(# Ops and targets

An op runs on the NPU if it breaks none of the rules on this page. Otherwise it runs on the CPU, and `npuc check` names
the rule. The rules judge the graph after the rewrites, which make many illegal ops legal.
[qualcomm.md](qualcomm.md) says how they were held against Qualcomm's compiler.

This page is generated from `delegate/target/`. To update it, run `NPUC_UPDATE_DOCS=1 ctest --test-dir build -R target`.
)";

constexpr std::string_view kAboutOps = R"(
## Ops

Each cell is the highest rank that the op takes in that arithmetic, and is blank where HTP has no kernel. 8-bit and
16-bit are quantized; uint8 is plain. int64 is computed as int32. A star marks an op that needs fp16 even when it is
quantized. An op that is not listed runs on the CPU.

)";

std::string targets_section() {
  std::map<std::pair<int, bool>, std::vector<std::string>> rows;
  for (const Target& target : all_targets()) {
    rows[{target.arch, target.has_fp16}].push_back(fmt::format("`{}`", target.name));
  }
  std::string text = "\n## Targets\n\n| Arch | fp16 | `--target` |\n|---|---|---|\n";
  for (const auto& [kind, names] : rows) {
    text += fmt::format("| v{} | {} | {} |\n", kind.first, kind.second ? "yes" : "no", join(names));
  }
  return text;
}

std::string op_row(const OpSupport& support) {
  std::string row = fmt::format("| {}{} |", support.op, support.quantized_needs_fp16 ? " \\*" : "");
  for (const int rank : support.max_ranks) row += rank == 0 ? " |" : fmt::format(" {} |", rank);
  std::vector<std::string> ids;
  for (const Rule& rule : all_rules()) {
    if (!rule.ops.empty() && rule.applies_to(support.op)) ids.push_back(fmt::format("`{}`", rule.id));
  }
  return fmt::format("{} {} |\n", row, join(ids));
}

std::string ops_section() {
  std::string header = "| Op |";
  std::string line = "|---|";
  for (size_t column = 0; column < OpSupport{}.max_ranks.size(); ++column) {
    header += fmt::format(" {} |", name_of(static_cast<Arithmetic>(column)));
    line += "---|";
  }
  std::string text = fmt::format("{}{} Its own rules |\n{}---|\n", kAboutOps, header, line);
  for (const OpSupport& support : supported_ops()) text += op_row(support);
  return text;
}

std::string rules_section(std::string_view title, bool for_all_ops) {
  std::string text = fmt::format("\n## {}\n\n| Rule | Requirement | What you could change |\n|---|---|---|\n", title);
  for (const Rule& rule : all_rules()) {
    if (rule.ops.empty() == for_all_ops) {
      text += fmt::format("| `{}` | {}. | {}. |\n", rule.id, rule.requirement, rule.advice);
    }
  }
  return text;
}

}  // namespace

std::string op_page() {
  return std::string(kIntroduction) + targets_section() + ops_section() + rules_section("Rules for every op", true) +
         rules_section("Rules for single ops", false);
}

}  // namespace npuc
