#include <filesystem>
#include <vector>

#include <gtest/gtest.h>
#include <unistd.h>

#include "core/support/atomic_file.h"
#include "core/support/checked.h"
#include "core/support/half.h"
#include "core/support/mapped_file.h"
#include "core/support/output_files.h"
#include "core/support/text.h"

namespace npuc {
namespace {

namespace fs = std::filesystem;

class AtomicFileTest : public ::testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  static std::string text_of(const Buffer& buffer) {
    return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
  }

  fs::path folder = fs::temp_directory_path() / fmt::format("npuc-atomic-{}", getpid());
  std::string path = folder / "file";
};

void write_file(const std::string& path, std::string_view contents) {
  OutputFiles files({});
  files.open(path).write(contents);
  files.commit();
}

TEST_F(AtomicFileTest, ASetReplacesNothingIfOneOfItsFilesIsAnInput) {
  write_file(path, "old");
  write_file(folder / "weights", "mine");
  {
    OutputFiles files({folder / "weights"});
    files.open(path).write("new");
    EXPECT_THROW(files.open(folder / "." / "weights"), UsageError);
    EXPECT_THROW(files.open(path), UsageError);
  }
  EXPECT_EQ(text_of(map_file(path)), "old");
  EXPECT_EQ(text_of(map_file(folder / "weights")), "mine");
}

TEST_F(AtomicFileTest, LeavesTheOldFileAndNothingElseWithoutACommit) {
  write_file(path, "old");
  AtomicFile(path).write("new");

  EXPECT_EQ(text_of(map_file(path)), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(AtomicFileTest, DoesNotDisturbAReaderOfTheOldFile) {
  write_file(path, "old");
  const Buffer mapped = map_file(path);
  write_file(path, "n");

  EXPECT_EQ(text_of(mapped), "old");
  EXPECT_EQ(text_of(map_file(path)), "n");
}

TEST_F(AtomicFileTest, WritesThroughALink) {
  write_file(path, "old");
  fs::create_symlink(path, folder / "link");
  write_file(folder / "link", "new");

  EXPECT_EQ(text_of(map_file(path)), "new");
  EXPECT_TRUE(same_file(path, folder / "link"));
  EXPECT_FALSE(same_file(path, folder / "other"));
}

TEST_F(AtomicFileTest, AMissingFolderIsAnError) { EXPECT_THROW(write_file(folder / "absent/file", "x"), Error); }

TEST(Text, NamesStayText) {
  EXPECT_EQ(quote("a\x1b[31m\xff\xc3\xa9"), "'a\\x1b[31m\\xff\xc3\xa9'");
  EXPECT_EQ(shell_quote("/net/conv:0"), "/net/conv:0");
  EXPECT_EQ(shell_quote("it's $x"), "'it'\\''s $x'");
  EXPECT_EQ(shell_quote("a'\n"), "$'a\\'\\x0a'");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> choices = {"SM8650", "v73"};
  EXPECT_EQ(did_you_mean("sm865", choices), "; did you mean 'SM8650'?");
  EXPECT_EQ(did_you_mean("hexagon", choices), "");
}

TEST(Numbers, OverflowIsAnErrorAndHalfRoundsToEven) {
  EXPECT_THROW(checked_mul(int64_t{1} << 40, int64_t{1} << 40), Error);
  EXPECT_EQ(round_to_half(2049), 2048);
  EXPECT_EQ(round_to_half(2051), 2052);
  EXPECT_EQ(float_to_half(1e5F), 0x7c00);
}

}  // namespace
}  // namespace npuc
