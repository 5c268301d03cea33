#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/ir/ops/pool.h"
#include "delegate/target/op_page.h"
#include "delegate/target/rule.h"
#include "tests/target/trial.h"

namespace npuc::trials {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<Limit> all_limits() {
  std::vector<Limit> all;
  for (const auto group : {general_limits, weighted_limits, spatial_limits, resize_limits, tensor_limits}) {
    for (Limit& limit : group()) all.push_back(std::move(limit));
  }
  return all;
}

std::vector<std::string_view> broken_rules(const Trial& trial) {
  std::vector<std::string_view> rules;
  for (const Violation& violation : trial.violations()) rules.push_back(violation.rule);
  return rules;
}

TEST(Legality, EachLimitHasALegalSideAndASideThatBreaksOnlyItsRule) {
  for (const Limit& limit : all_limits()) {
    SCOPED_TRACE(fmt::format("{}: {}", limit.rule, limit.found));
    EXPECT_THAT(broken_rules(limit.legal), IsEmpty());
    EXPECT_THAT(broken_rules(limit.illegal), ElementsAre(limit.rule));
    for (const Violation& violation : limit.illegal.violations()) EXPECT_THAT(violation.found, HasSubstr(limit.found));
  }
}

TEST(Legality, EveryRuleHasItsOwnNameAndALimitAbove) {
  std::set<std::string_view> untried;
  for (const Rule& rule : all_rules()) EXPECT_TRUE(untried.insert(rule.id).second) << rule.id;
  for (const Limit& limit : all_limits()) untried.erase(limit.rule);
  EXPECT_THAT(untried, IsEmpty());
}

TEST(Legality, RulesNameOnlyOpsThatHtpHas) {
  for (const Rule& rule : all_rules()) {
    std::istringstream labels{std::string(rule.ops)};
    for (std::string label; labels >> label;) EXPECT_NE(find_support(label), nullptr) << rule.id << ": " << label;
  }
}

TEST(Legality, ReportsEveryBrokenRuleWithWhatToChange) {
  const ops::Pool pool{.kernel = {2, 2}, .window = {{1, 1}, {2, 2}, {0, 0}, {0, 0}}};
  const Trial trial{pool, {f32({1, 1, 4, 4})}, "v68"};

  ASSERT_THAT(broken_rules(trial), ElementsAre("fp16", "pool-dilation"));
  EXPECT_EQ(
      to_string(trial.violations()[1]),
      "[pool-dilation] A pool is not dilated; found dilations [2,2]. Use dilation 1, or pool over strided Slices.");
}

TEST(Targets, AreFoundByArchOrSocInAnyCase) {
  EXPECT_EQ(find_target("V79").arch, 79);
  EXPECT_EQ(find_target("sm8650").arch, 75);
  EXPECT_THAT([] { find_target("SM8651"); }, ::testing::ThrowsMessage<UsageError>(HasSubstr("did you mean 'SM8650'")));
}

TEST(OpPage, IsCurrent) {
  constexpr const char* kPath = "docs/ops.md";
  if (std::getenv("NPUC_UPDATE_DOCS") != nullptr) std::ofstream(kPath) << op_page();
  std::ostringstream committed;
  committed << std::ifstream(kPath).rdbuf();
  EXPECT_EQ(committed.str(), op_page()) << "To update it: NPUC_UPDATE_DOCS=1 ctest --test-dir build -R target";
}

}  // namespace
}  // namespace npuc::trials
