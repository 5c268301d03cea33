#include "tests/speed/sped_up.h"

#include <algorithm>
#include <cmath>

#include "core/ir/printer.h"
#include "delegate/target/legality.h"

namespace npuc::testing {
namespace {

bool is_legal(const Graph& graph) {
  return std::ranges::all_of(graph.sorted_nodes(), [&](NodeId id) {
    return violations(find_target(kDefaultTarget), graph, graph.node(id)).empty();
  });
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.sorted_nodes(),
                             [&](NodeId id) { return graph.encoding(graph.node(id).output()).has_value(); });
}

}  // namespace

Outcome sped_up(const Graph& before, const std::vector<Pass>& passes) {
  Outcome outcome{before};
  PassRunner(outcome.report).run_once(passes, outcome.graph);
  EXPECT_TRUE(is_legal(outcome.graph) || !is_legal(before)) << to_string(outcome.graph);

  const std::vector<Tensor> expected = run_on_seeded_input(before);
  const std::vector<Tensor> actual = run_on_seeded_input(outcome.graph);
  for (size_t port = 0; port < expected.size(); ++port) {
    EXPECT_EQ(actual.at(port).type, expected[port].type);
    const std::vector<float> wanted = expected[port].to_floats();
    const std::vector<float> found = actual[port].to_floats();
    const auto [least, most] = std::ranges::minmax(wanted);
    EXPECT_TRUE(port > 0 || least < most) << "a constant output shows nothing\n" << to_string(before);
    const float tolerance = is_quantized(before) ? 0 : 1e-5F * std::max(most, -least);
    const auto is_close = [&](float a, float b) { return std::abs(a - b) <= tolerance; };
    const auto wrong = std::ranges::mismatch(wanted, found, is_close).in1;
    EXPECT_EQ(wrong - wanted.begin(), std::ssize(wanted)) << "is the first wrong element of output " << port << "\n"
                                                          << to_string(before) << to_string(outcome.graph);
  }
  return outcome;
}

Outcome sped_up(const Graph& before, const speed::SpeedRewrite& rewrite) {
  return sped_up(before, {speed::speed_pass("under-test", rewrite, find_target(kDefaultTarget))});
}

}  // namespace npuc::testing
