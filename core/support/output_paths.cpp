#include "core/support/output_paths.h"

#include <algorithm>
#include <filesystem>

#include "core/support/atomic_file.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc {

void refuse_overwriting(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (output->empty() || *output == "/dev/null") continue;
    const auto is_it = [&](const std::string& path) { return !path.empty() && same_file(path, *output); };
    if (std::ranges::any_of(inputs, is_it)) fail_usage("{} is also an input; choose another name", quote(*output));
    if (std::any_of(outputs.begin(), output, is_it)) fail_usage("two outputs would be written to {}", quote(*output));
  }
}

void remember_paths(const std::vector<std::string>& paths, std::vector<std::string>& kept) {
  for (const std::string& path : paths) {
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(path, error);
    kept.push_back(error ? path : absolute.string());
  }
}

}  // namespace npuc
