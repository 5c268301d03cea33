#include <cmath>

#include <gtest/gtest.h>

#include "core/ir/printer.h"
#include "core/support/mapped_file.h"
#include "tests/serializer/sample_context.h"

namespace npuc {
namespace {

const Node& product_of(const LoweredGraph& lowered) { return lowered.graph.node(lowered.partitions[0].nodes[1].id); }

const Tensor& weight_of(const LoweredGraph& lowered) { return *lowered.graph.constant(product_of(lowered).input(1)); }

TEST(RoundTrip, KeepsGraphPlacementAndProvenance) {
  const Program before = sample_context();
  const Program after = read_context(serialize(before));

  EXPECT_EQ(after.target, "SM8650");
  ASSERT_EQ(after.entries.size(), 1);
  const LoweredGraph& lowered = after.entries[0].host;
  EXPECT_EQ(to_string(lowered.graph), to_string(before.entries[0].host.graph));
  ASSERT_EQ(lowered.partitions.size(), 2);
  EXPECT_EQ(lowered.partitions[1].device, Device::kCpu);
  EXPECT_EQ(lowered.partitions[1].nodes[0].reason, "it was asked for");
  const Node& product = product_of(lowered);
  EXPECT_EQ(product.sources, (Sources{"fc", "relu6"}));
  EXPECT_EQ(lowered.graph.origins(product.output()), (std::vector<Origin>{{"fc/out", {2, 1, 1}, {1, 0}}}));
  EXPECT_TRUE(std::signbit(product.op.get<ops::FullyConnected>().clamp.min));
  EXPECT_TRUE(serialize(after) == serialize(before));
}

TEST(RoundTrip, KeepsEveryKindOfEncoding) {
  const Encoding blocks{DataType::kInt8, 4, {1, 2, 1.5F, 2}, {0, 0, 0, 0}, 1, 2};
  Encoding lpbq = blocks;
  lpbq.expansion = {0, {1, 0.5F}, {1, 2, 3, 4}};
  for (const Encoding& encoding : {Encoding::per_tensor(DataType::kUInt8, 0.5F, 7),
                                   Encoding{DataType::kInt16, 16, {1, 2}, {-3, 4}, 0}, blocks, lpbq}) {
    const Program context{"v73", {{sample_graph(encoding)}}};
    EXPECT_TRUE(weight_of(read_context(serialize(context)).entries[0].host) == weight_of(context.entries[0].host))
        << to_string(encoding);
  }
}

TEST(RoundTrip, SharesEqualConstantsAcrossGraphsAndDoesNotCopyThem) {
  const Encoding encoding = Encoding::per_tensor(DataType::kInt8, 1, 0);
  const Program context{"v73", {{sample_graph(encoding, 1)}, {sample_graph(encoding, 5)}}};
  EXPECT_EQ(constant_bytes(context), 8);

  const std::string path = testing::TempDir() + "shared_constants.npuc";
  AtomicFile file(path);
  write_context(context, file);
  file.commit();
  const Buffer mapped = map_file(path);
  std::remove(path.c_str());
  EXPECT_TRUE(mapped == serialize(context));

  const Program read = read_context(mapped);
  for (const auto& [lowered, shipped] : read.entries) {
    EXPECT_EQ(weight_of(lowered).data.data(), mapped.data() + mapped.size() - 64);
  }
}

TEST(RoundTrip, ReadsBytesAtAnOddAddress) {
  const Buffer file = serialize(sample_context());
  MutableBuffer shifted(file.size() + 1);
  std::copy(file.bytes().begin(), file.bytes().end(), shifted.data() + 1);
  EXPECT_TRUE(serialize(read_context(std::move(shifted).freeze().slice(1, file.size()))) == file);
}

}  // namespace
}  // namespace npuc
