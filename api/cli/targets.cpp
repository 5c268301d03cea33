#include "api/cli/commands.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "npuc/compile.h"

namespace npuc::cli {

Command targets_command() {
  const auto run = [] {
    std::string text = fmt::format("{:<10}{:<6}{}\n", "target", "arch", "fp16");
    for (const TargetInfo& target : targets())
      text += fmt::format("{:<10}v{:<5}{}\n", target.name, target.arch, target.has_fp16 ? "yes" : "no");
    print_result(text);
    return 0;
  };
  return {.name = "targets",
          .summary = "List the architectures and SoCs that --target takes.",
          .examples = {"npuc targets"},
          .run = run};
}

}  // namespace npuc::cli
