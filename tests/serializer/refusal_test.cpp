#include <algorithm>

#include <gmock/gmock.h>

#include "core/ir/ops/shuffle.h"
#include "serializer/context/container.h"
#include "tests/serializer/sample_context.h"

namespace npuc {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using Bytes = std::vector<std::byte>;

Bytes bytes_of(const Buffer& buffer) { return {buffer.bytes().begin(), buffer.bytes().end()}; }

// The sample with an edited description, and checksums that agree with it.
template <class Edit>
Bytes resealed(Edit edit, uint32_t version = kFormatVersion) {
  static const serializer::Container kSample = serializer::open_container(serialize(sample_context()));
  Bytes description = bytes_of(kSample.description);
  edit(description);
  Bytes file;
  serializer::write_container(version, description, {&kSample.constants, 1}, [&](std::span<const std::byte> bytes) {
    file.insert(file.end(), bytes.begin(), bytes.end());
  });
  return file;
}

Bytes with_word_misspelt(std::string_view word) {
  return resealed([&](Bytes& description) {
    std::ranges::search(description, std::as_bytes(std::span(word))).front() = std::byte{'X'};
  });
}

TEST(Refusal, EveryTruncationIsCalledThat) {
  const Buffer file = serialize(sample_context());
  EXPECT_EQ(refusal({}), "it is empty");
  for (size_t size = 1; size < file.size(); ++size) {
    ASSERT_THAT(refusal(file.bytes().first(size)), HasSubstr("truncated")) << size;
  }
}

TEST(Refusal, EveryFlippedBitIsCalledDamage) {
  Bytes file = bytes_of(serialize(sample_context()));
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    file[bit / 8] ^= std::byte{1} << bit % 8;
    ASSERT_THAT(refusal(file), HasSubstr("damaged")) << bit;
    file[bit / 8] ^= std::byte{1} << bit % 8;
  }
  EXPECT_EQ(refusal(file), "");
  file.emplace_back();
  EXPECT_THAT(refusal(file), HasSubstr("follow its end"));
}

TEST(Refusal, NamesANewerVersion) {
  EXPECT_THAT(refusal(resealed([](Bytes&) {}, kFormatVersion + 1)), HasSubstr("comes from a newer npuc"));
}

TEST(Refusal, NamesAnUnknownOpOrParameter) {
  EXPECT_THAT(refusal(with_word_misspelt("FullyConnected")), HasSubstr("op 'fc': the op 'XullyConnected' is unknown"));
  EXPECT_THAT(refusal(with_word_misspelt("max")), HasSubstr("no parameter 'Xax'"));
}

TEST(Refusal, NamesOtherFiles) {
  const std::pair<std::string_view, std::string_view> files[] = {
      {"\x08\x0a\x12\x07pytorch", "an ONNX model"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"},
      {"PK\x03\x04....model/data.pkl", "PyTorch"},
      {"PK\x03\x04....dlc.metadata", "DLC"},
      {"PK\x03\x04....x.npy", "NumPy"},
      {"\x1c\0\0\0TFL3"sv, "TensorFlow Lite"},
      {"\x89NPUC\n\x1a", "text mode"},
      {"hello", "not an npuc context"},
  };
  for (const auto& [file, words] : files) EXPECT_THAT(refusal(std::as_bytes(std::span(file))), HasSubstr(words));
}

TEST(Refusal, NamesWhatCannotRun) {
  Program out_of_order = sample_context();
  std::swap(out_of_order.entries[0].host.partitions[0], out_of_order.entries[0].host.partitions[1]);
  EXPECT_THAT(refusal(serialize(out_of_order).bytes()), HasSubstr("read before it is written"));

  const Program too_wide{"v73", {{sample_graph({DataType::kInt8, 2, {1}, {0}})}}};
  EXPECT_THAT(refusal(serialize(too_wide).bytes()), HasSubstr("tensor 'w': it holds a value outside -2..1"));

  Program channels_first{"v73", {{}}};
  Graph& graph = channels_first.entries[0].host.graph;
  graph.add_output("y", graph.add(ops::ChannelShuffle{}, {graph.add_input("x", {DataType::kFloat32, {1, 2, 3, 4}})}));
  name_values(graph);
  channels_first.entries[0].host.partitions = {{Device::kNpu, {{NodeId{0}}}}};
  EXPECT_THAT(refusal(serialize(channels_first).bytes()), HasSubstr("not channels last"));
}

// Anything but an Error, or a crash, fails the test.
TEST(Refusal, ChangesUnderGoodChecksumsAreRefusedOrHarmless) {
  size_t size = 0;
  ASSERT_EQ(refusal(resealed([&](Bytes& description) { size = description.size(); })), "");
  size_t refused = 0;
  for (size_t offset = 0; offset < size; ++offset) {
    for (const std::byte mask : {std::byte{0x01}, std::byte{0x04}, std::byte{0xF0}}) {
      refused += refusal(resealed([&](Bytes& description) { description[offset] ^= mask; })).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, size);
}

}  // namespace
}  // namespace npuc
