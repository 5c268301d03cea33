#include "cli/paths.h"

#include "support/atomic_file.h"
#include "support/error.h"
#include "support/text.h"

namespace npuc::cli {

void refuse_overwriting(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].empty() || outputs[i] == "/dev/null") continue;
    const auto is_output = [&](const std::string& path) { return !path.empty() && same_file(path, outputs[i]); };
    for (const std::string& input : inputs) {
      if (is_output(input)) fail_usage("the output {} would overwrite the input {}", quote(outputs[i]), quote(input));
    }
    for (size_t other = 0; other < i; ++other) {
      if (is_output(outputs[other])) fail_usage("two outputs would be written to {}", quote(outputs[i]));
    }
  }
}

}  // namespace npuc::cli
