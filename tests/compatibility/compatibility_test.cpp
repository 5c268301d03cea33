// Every context in contexts/ must load and give its outputs for ever, and together they must use the whole format.
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include <gmock/gmock.h>

#include "api/runtime/internal.h"
#include "core/ir/ops/elementwise.h"
#include "core/ir/ops/indexing.h"
#include "core/ir/ops/movement.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "npuc/session.h"
#include "serializer/arrays/stored_array.h"

namespace npuc {
namespace {

using testing::IsEmpty;
using Features = std::set<std::string>;

std::vector<std::filesystem::path> context_paths() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator("tests/compatibility/contexts")) {
    if (entry.path().extension() == ".npuc") paths.push_back(entry.path());
  }
  return paths;
}

Arrays load_arrays(std::filesystem::path context, const std::string& graph, std::string_view side) {
  Arrays arrays;
  for (auto& stored : arrays::open_arrays(context.replace_extension(fmt::format("{}.{}.npz", graph, side)))) {
    arrays.emplace(stored.name, to_array(stored.read(stored.type().shape)));
  }
  return arrays;
}

// Integers must be the same bits. Floats may be summed in another order, or come from another C library.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.type != expected.type || !is_float(actual.type.dtype)) {
    return testing::AssertionFailure() << "the types or the integers differ";
  }
  const std::vector<float> got = actual.to_floats();
  const std::vector<float> wanted = expected.to_floats();
  for (size_t i = 0; i < got.size(); ++i) {
    const bool is_close = std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= 1e-5F * (1 + std::abs(wanted[i]));
    if (is_close || got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

TEST(Compatibility, EveryContextGivesItsOutputs) {
  for (const std::filesystem::path& path : context_paths()) {
    const CompiledModel model = CompiledModel::load(path);
    for (const GraphInfo& graph : model.graphs()) {
      const Arrays expected = load_arrays(path, graph.name, "outputs");
      for (const char* kernels : {"reference", "portable", "auto"}) {
        const Arrays actual = Session(model, {.kernels = kernels}).run(load_arrays(path, graph.name, "inputs"));
        ASSERT_EQ(actual.size(), expected.size());
        for (const auto& [name, array] : expected) {
          EXPECT_TRUE(matches(to_tensor(actual.at(name)), to_tensor(array))) << path << " " << name << " " << kernels;
        }
      }
    }
  }
}

std::string feature_of(const TensorType& type) {
  if (!type.encoding) return std::string(name_of(type.dtype));
  const Encoding& encoding = *type.encoding;
  const char* kind = encoding.is_per_tensor() ? "tensor" : (encoding.is_per_axis() ? "axis" : "block");
  return fmt::format("{} of {} bits per {}{}", name_of(type.dtype), encoding.bits, kind,
                     encoding.expansion ? ", expanded" : "");
}

// An op, each of its enums with its value, and each other parameter that does not have its default.
void add_features(const Op& op, Features& features) {
  features.emplace(op.name());
  const std::vector<Attribute> defaults = Op::from_attributes(op.name(), {}).attributes();
  const std::vector<Attribute> attributes = op.attributes();
  for (size_t i = 0; i < attributes.size(); ++i) {
    const std::string parameter = fmt::format("{}.{}", op.name(), attributes[i].name);
    if (attributes[i] != defaults[i]) features.insert(parameter);
    if (const auto* word = std::get_if<std::string>(&attributes[i].value)) features.insert(parameter + "=" + *word);
  }
}

std::vector<std::string> not_in_any_context(const Features& wanted) {
  Features used;
  for (const std::filesystem::path& path : context_paths()) {
    const CompiledModel model = CompiledModel::load(path);
    if (model.graphs().size() > 1) used.insert("several graphs");
    for (const Entry& entry : program_of(model).entries) {
      const auto& [graph, partitions] = entry.host;
      for (const Partition& partition : partitions) used.emplace(to_string(partition.device));
      for (const NodeId id : graph.sorted_nodes()) {
        add_features(graph.node(id).op, used);
        for (const ValueId input : graph.node(id).inputs) used.insert(feature_of(graph.type(input)));
      }
    }
  }
  std::vector<std::string> missing;
  std::ranges::set_difference(wanted, used, std::back_inserter(missing));
  return missing;
}

TEST(Compatibility, CoversEveryOpParameterAndEnumValue) {
  using namespace ops;
  const std::vector<std::string_view> index_types = {"int32", "int64"};
  const std::map<std::string, std::span<const std::string_view>> enums = {
      {"ArgReduce.index_type", index_types},
      {"Binary.kind", enum_names(Binary::Kind{})},
      {"Cast.to", enum_names(DataType{})},
      {"GridSample.mode", enum_names(Interpolation{})},
      {"GridSample.padding", enum_names(GridSample::Padding{})},
      {"Pad.mode", enum_names(Pad::Mode{})},
      {"Pool.indices", enum_names(Pool::Indices{})},
      {"Pool.kind", enum_names(Pool::Kind{})},
      {"Reduce.kind", enum_names(Reduce::Kind{})},
      {"Resize.coordinates", enum_names(Resize::Coordinates{})},
      {"Resize.mode", enum_names(Interpolation{})},
      {"Resize.rounding", enum_names(Resize::Rounding{})},
      {"ScatterElements.reduction", enum_names(ScatterReduction{})},
      {"ScatterNd.reduction", enum_names(ScatterReduction{})},
      {"TopK.index_type", index_types},
      {"Unary.kind", enum_names(Unary::Kind{})}};
  Features wanted;
  for (const Op& op : all_ops()) {
    wanted.emplace(op.name());
    for (const Attribute& attribute : op.attributes()) {
      const std::string parameter = fmt::format("{}.{}", op.name(), attribute.name);
      wanted.insert(parameter);
      if (!std::holds_alternative<std::string>(attribute.value)) continue;
      ASSERT_TRUE(enums.contains(parameter)) << parameter << " is an enum that this test does not list";
      for (const std::string_view word : enums.at(parameter)) wanted.insert(fmt::format("{}={}", parameter, word));
    }
  }
  EXPECT_THAT(not_in_any_context(wanted), IsEmpty());
}

TEST(Compatibility, CoversEveryTypeAndEncoding) {
  Features wanted = {"npu",
                     "cpu",
                     "several graphs",
                     "int8 of 4 bits per block, expanded",
                     "int32 of 32 bits per tensor",
                     "int32 of 32 bits per axis"};
  for (const std::string_view dtype : enum_names(DataType{})) wanted.emplace(dtype);
  for (const char* storage : {"int8 of 2", "int8 of 4", "int8 of 8", "int16 of 16"}) {
    for (const char* sign : {"", "u"}) {
      for (const char* kind : {"tensor", "axis", "block"}) {
        wanted.insert(fmt::format("{}{} bits per {}", sign, storage, kind));
      }
    }
  }
  EXPECT_THAT(not_in_any_context(wanted), IsEmpty());
}

}  // namespace
}  // namespace npuc
