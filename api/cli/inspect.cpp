#include <memory>

#include "api/cli/commands.h"
#include "api/cli/terminal.h"
#include "npuc/compiled_model.h"

namespace npuc::cli {

Command inspect_command() {
  struct Arguments {
    std::string context;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  Command command{.name = "inspect",
                  .summary = "Show what a .npuc file holds: its inputs, outputs, partitions, ops and sizes.",
                  .examples = {"npuc inspect model.npuc", "npuc inspect model.npuc --json"}};
  command.argument("COMPILED", arguments->context, "A .npuc file.");
  command.flag("--json", arguments->json, "Print every tensor and op as JSON.");
  command.run = [arguments] {
    const CompiledModel model = CompiledModel::load(arguments->context);
    print_result(arguments->json ? model.to_json() : model.to_text());
    return 0;
  };
  return command;
}

}  // namespace npuc::cli
