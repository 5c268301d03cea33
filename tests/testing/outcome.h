#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "api/pipeline/pipeline.h"
#include "core/ir/program.h"
#include "core/rewrite/pass.h"
#include "tests/testing/graph_builder.h"

namespace npuc::testing {

using ::testing::HasSubstr;
using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

// A graph after some passes, with what they said.
struct Outcome {
  Graph graph;
  Report report;
  std::vector<Partition> partitions;

  // The ops in order, such as "Quantize Conv Relu Dequantize".
  std::string ops() const;
  int count(std::string_view op) const;

  // The one node that ops() calls so.
  const Node& only(std::string_view op) const;

  // The messages of one kind, a line each.
  std::string said(Remark::Kind kind) const;
  std::string declined() const { return said(Remark::Kind::kDeclined); }
};

// Each of these also runs the graph before and after on seeded input, and fails the test if the outputs differ by more
// than this many steps, or in float by more than 1e-5 of their range.
Outcome rewritten(const Graph& before, const Rewrite& rewrite, int steps = 0);
Outcome canonicalized(const Graph& before, int steps = 0);
Outcome legalized(const Graph& before, int steps = 1);

// The lowered graph, with --verify on.
Outcome compiled(const Graph& before, int steps = 1, PipelineOptions options = {});

std::vector<Tensor> run_on_seeded_input(const Graph& graph);

// The message of the Error that the call throws, or a failed test.
std::string refusal(const std::function<void()>& call);

}  // namespace npuc::testing
