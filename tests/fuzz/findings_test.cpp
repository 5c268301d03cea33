// Each file under findings/ once crashed a reader, or broke another promise. Its folder names the target.

#include <filesystem>

#include <gtest/gtest.h>

#include "core/support/mapped_file.h"
#include "tests/fuzz/targets.h"

namespace npuc::fuzz {
namespace {

TEST(Findings, StayMended) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("tests/fuzz/findings")) {
    if (!entry.is_regular_file()) continue;
    const std::string target = entry.path().parent_path().filename();
    EXPECT_NO_THROW(exercise(target, map_file(entry.path()).bytes())) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace npuc::fuzz
