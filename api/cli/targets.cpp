#include "api/cli/commands.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "npuc/compile.h"

namespace npuc::cli {

Command targets_command() {
  const auto run = [] {
    std::string text = fmt::format("{:<10}{:<6}{:<6}{:<11}{}\n", "target", "arch", "fp16", "soc_model", "memory");
    for (const TargetInfo& target : targets()) {
      text += fmt::format("{:<10}v{:<5}{:<6}{:<11}{}\n", target.name, target.arch, target.has_fp16 ? "yes" : "no",
                          target.soc_model > 0 ? std::to_string(target.soc_model) : "-",
                          target.vtcm_mb > 0 ? fmt::format("{} MB", target.vtcm_mb) : "-");
    }
    print_result(text);
    return 0;
  };
  return {.name = "targets",
          .summary = "List the architectures and SoCs that --target takes.",
          .examples = {"npuc targets"},
          .run = run};
}

}  // namespace npuc::cli
