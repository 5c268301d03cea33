#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "api/runtime/internal.h"
#include "core/ir/ops/conversion.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/weighted.h"
#include "npuc/bench.h"
#include "tests/interpreter/on_npu.h"

namespace npuc {
namespace {

using Floats = std::vector<float>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// An image [1,2,length] goes channels last, is quantized, has its two channels added, and is dequantized.
LoweredGraph channel_sum(int64_t length) {
  const Encoding halves = Encoding::per_tensor(DataType::kUInt8, 0.5F, 10);
  Graph graph;
  graph.name = "length" + std::to_string(length);
  const ValueId image = graph.add_input("image", {DataType::kFloat32, {1, 2, length}});
  const ValueId quantized = graph.add(ops::Convert{}, {graph.add(ops::Transpose{{0, 2, 1}}, {image})}, {"q"}, halves);
  graph.add_origin(quantized, {"image_q", {2, length}, {0, 2, 1}});
  const TensorType weight{DataType::kInt8, {1, 2}, Encoding::per_tensor(DataType::kInt8, 1, 0)};
  const ValueId ones = graph.add_constant(Tensor::from_floats(weight, Floats{1, 1}), "w");
  graph.add_output("sum",
                   graph.add(ops::Convert{}, {graph.add(ops::FullyConnected{}, {quantized, ones}, {"fc"}, halves)}));
  return on_npu(std::move(graph));
}

CompiledModel model_for(const Ints& lengths) {
  Program context{"v73"};
  for (const int64_t length : lengths) context.entries.push_back({channel_sum(length)});
  return CompiledModel::from_bytes(make_compiled_model(std::move(context)).to_bytes());
}

Floats floats_of(const Array& array) { return {array.values<float>().begin(), array.values<float>().end()}; }

Arrays image() { return {{"image", Array({1, 2, 3}, Floats{1, 2, 3.1F, 10, 20, 30})}}; }

TEST(Array, ChecksItsSizeAndType) {
  EXPECT_THROW(Array({2, 2}, Floats{1, 2, 3}), Error);
  EXPECT_THROW(Array({-1}, Floats{}), Error);
  EXPECT_THROW(Array({1}, Floats{1}).values<int32_t>(), Error);
  EXPECT_THROW(Array(ElementType::kBool, {1}, std::vector{std::byte{2}}), Error);
  for (uint8_t type = 0; type <= static_cast<uint8_t>(DataType::kBool); ++type) {
    EXPECT_EQ(to_data_type(to_element_type(DataType{type})), DataType{type});
  }
  EXPECT_EQ(to_string(Array({}, std::vector<uint16_t>{1}).type()), "uint16");
}

TEST(Stream, CarriesTheStateThatTheContextStores) {
  Graph graph;
  const TensorType number{DataType::kFloat32, {1}};
  graph.add_output("total",
                   graph.add(ops::Binary{}, {graph.add_input("x", number), graph.add_input("so_far", number)}));
  Program program{"v73", {{on_npu(std::move(graph))}}, {{"total", "so_far"}}};
  const Session session(CompiledModel::from_bytes(make_compiled_model(std::move(program)).to_bytes()));
  const auto add = [](Stream& stream, float x) {
    return floats_of(stream.run({{"x", Array({1}, Floats{x})}}).at("total"))[0];
  };

  Stream first = session.stream();
  EXPECT_EQ(add(first, 1), 1);
  Stream copy = first;
  EXPECT_EQ(add(first, 2), 3);
  EXPECT_EQ(add(copy, 10), 11);
  EXPECT_THROW(first.run({}), Error);
  EXPECT_EQ(add(first, 4), 7);
  first.reset();
  EXPECT_EQ(add(first, 5), 5);
}

TEST(Session, PicksTheGraphByShape) {
  const Session session(model_for({1, 3}));
  EXPECT_THAT(floats_of(session.run(image()).at("sum")), ElementsAre(11, 22, 33));
  EXPECT_THAT(floats_of(session.run({{"image", Array({1, 2, 1}, Floats{1, 2})}}).at("sum")), ElementsAre(3));
  const Arrays other = {{"image", Array({1, 2, 2}, Floats(4))}};
  EXPECT_THAT([&] { session.run(other); },
              ThrowsMessage<Error>(AllOf(HasSubstr("[1,2,2]"), HasSubstr("[1,2,1]"), HasSubstr("[1,2,3]"))));
}

TEST(Session, SaysWhatIsWrongWithAnInput) {
  const Session session(model_for({3}));
  const std::vector<std::pair<Arrays, std::string>> cases = {
      {{}, "the input 'image' is missing: it is float32[1,2,3]"},
      {{{"imag", Array({1, 2, 3}, Floats(6))}}, "did you mean 'image'?"},
      {{{"image", Array({1, 2, 3}, std::vector<double>(6))}}, "must have the type float32, not float64"},
      {{{"image", Array({2, 3}, Floats(6))}}, "must have the shape [1,2,3], not [2,3]; it lacks the batch axis"},
      {{{"image", Array({1, 3, 2}, Floats(6))}}, "its axes are in another order"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT([&] { session.run(wrong.first); }, ThrowsMessage<Error>(HasSubstr(wrong.second)));
  }
}

TEST(Session, DumpsTensorsAsTheSourceModelHasThem) {
  Arrays dumped;
  Session(model_for({3})).run(image(), [&](const std::string& name, const Array& array) {
    EXPECT_TRUE(dumped.emplace(name, array).second) << name;
  });
  EXPECT_EQ(dumped.size(), 3);
  EXPECT_THAT(dumped.at("image_q").shape(), ElementsAre(2, 3));
  EXPECT_THAT(floats_of(dumped.at("image_q")), ElementsAre(1, 2, 3, 10, 20, 30));
  EXPECT_THAT(floats_of(dumped.at("sum")), ElementsAre(11, 22, 33));
}

TEST(CompiledModel, ARunningSessionOutlivesItsFile) {
  const std::string path = testing::TempDir() + "replaced.npuc";
  model_for({3}).save(path);
  const Session session(CompiledModel::load(path));
  model_for({1}).save(path);
  EXPECT_THAT(CompiledModel::load(path).graphs()[0].inputs[0].shape, ElementsAre(1, 2, 1));
  EXPECT_THAT(floats_of(session.run(image()).at("sum")), ElementsAre(11, 22, 33));
  std::remove(path.c_str());
  EXPECT_THAT([&] { CompiledModel::load(path); }, ThrowsMessage<Error>(HasSubstr("replaced.npuc")));
}

TEST(CompiledModel, DescribesItself) {
  const CompiledModel model = model_for({3});
  EXPECT_THAT(model.to_text(), AllOf(HasSubstr("4 ops, 6 multiply-adds, 2 B of weights"),
                                     HasSubstr("float32[1,2,3]  quantized as uint8: scale 0.5, zero point 10")));
  const nlohmann::json json = nlohmann::json::parse(model.to_json());
  EXPECT_EQ(json["constant_bytes"], 2);
  const nlohmann::json& graph = json["graphs"][0];
  EXPECT_EQ(graph["tensors"]["w"]["encoding"],
            R"({"scale": [1], "zero_point": [0], "axis": null, "bits": 8, "block_size": null})"_json);
  std::vector<std::string> types;
  for (const nlohmann::json& op : graph["partitions"][0]["ops"]) types.push_back(op["type"]);
  EXPECT_THAT(types, ElementsAre("Transpose", "Quantize", "FullyConnected", "Dequantize"));
}

TEST(Bench, TimesRunsAndOps) {
  const Session session(model_for({3}), {.threads = 1, .kernels = "reference"});
  const BenchReport report = bench(session, {}, {.runs = 3, .profile = true});
  EXPECT_GT(report.min_ms, 0);
  EXPECT_GE(report.median_ms, report.min_ms);
  ASSERT_EQ(report.profile.size(), 4);
  EXPECT_EQ(report.profile[2].multiply_adds, 6);
  EXPECT_THAT(report.to_text(), HasSubstr("FullyConnected  reference  fc"));
  EXPECT_EQ(nlohmann::json::parse(report.to_json())["kernels"], "reference");
  EXPECT_THROW(bench(session, {}, {.runs = 0}), UsageError);
}

}  // namespace
}  // namespace npuc
