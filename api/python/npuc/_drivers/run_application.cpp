// Runs the application in this folder. It needs C++17, ONNX Runtime, its QNN provider and nlohmann/json.
//
//   c++ -std=c++17 -O2 run_application.cpp -lonnxruntime -o run_application
//   run_application FOLDER libonnxruntime_providers_qnn.so libQnnHtp.so OUTPUT_FOLDER NAME=FILE.raw:1,80,400...
//
// manifest.json lists the steps. In their shapes, a name such as "n" is a length that varies.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>

#include <nlohmann/json.hpp>

#include "qnn_session.h"

using Json = nlohmann::json;
using Shape = std::vector<int64_t>;
using Lengths = std::map<std::string, int64_t>;
using Values = std::map<std::string, Ort::Value>;

namespace {

Shape shape_of(const Ort::Value& value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }
ONNXTensorElementDataType type_of(const Ort::Value& value) {
  return value.GetTensorTypeAndShapeInfo().GetElementType();
}

// Each of `dims` is a number, or the name of a length. `number` stands for all the numbers.
Shape sized(const Json& dims, const Lengths& lengths, std::optional<int64_t> number = {}) {
  Shape shape;
  for (const Json& dim : dims) shape.push_back(dim.is_string() ? lengths.at(dim) : number.value_or(dim.get<int64_t>()));
  return shape;
}

Ort::Value zeros(const Shape& shape, ONNXTensorElementDataType type) {
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::Value value = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
  if (value.GetTensorSizeInBytes() > 0) std::memset(value.GetTensorMutableRawData(), 0, value.GetTensorSizeInBytes());
  return value;
}

// Copies as much as both tensors have from their starts on.
void copy(const Ort::Value& from, const Shape& from_start, Ort::Value& to, const Shape& to_start) {
  const Shape from_shape = shape_of(from);
  const Shape to_shape = shape_of(to);
  const auto copy_axis = [&](const auto& self, size_t axis, const char* source, size_t source_bytes, char* target,
                             size_t target_bytes) -> void {
    if (axis == from_shape.size()) return static_cast<void>(std::memcpy(target, source, source_bytes));
    const int64_t count = std::min(from_shape[axis] - from_start[axis], to_shape[axis] - to_start[axis]);
    if (count <= 0) return;
    source += from_start[axis] * (source_bytes /= from_shape[axis]);
    target += to_start[axis] * (target_bytes /= to_shape[axis]);
    if (axis + 1 == from_shape.size()) return static_cast<void>(std::memcpy(target, source, count * source_bytes));
    for (int64_t i = 0; i < count; ++i)
      self(self, axis + 1, source + i * source_bytes, source_bytes, target + i * target_bytes, target_bytes);
  };
  copy_axis(copy_axis, 0, static_cast<const char*>(from.GetTensorRawData()), from.GetTensorSizeInBytes(),
            static_cast<char*>(to.GetTensorMutableRawData()), to.GetTensorSizeInBytes());
}

// Nothing if the NPU's models were not made for these inputs.
std::optional<Lengths> fitting_lengths(const Json& step, const Values& values) {
  Lengths lengths;
  if (const Json& reference = step["length_of"]; !reference.is_null()) {
    const Shape shape = shape_of(values.at(reference[0]));
    const int64_t n = reference[1] < shape.size() ? shape[reference[1].get<size_t>()] : 0;
    if (n < step["shortest"] || (step["kind"] == "buckets" && n > step["lengths"]["n"]["fed"].back())) return {};
    for (const auto& [name, length] : step["lengths"].items()) {
      lengths[name] = n;
      for (const Shape stage : length["stages"]) lengths[name] = (lengths[name] * stage[0] + stage[1]) / stage[2];
    }
  }
  const auto fits = [&](const Json& dims, const Shape& shape) {
    return std::equal(dims.begin(), dims.end(), shape.begin(), shape.end(), [&](const Json& dim, int64_t size) {
      return dim.is_null() || (dim.is_string() ? lengths.at(dim) == size : dim == size);
    });
  };
  for (const auto& [name, dims] : step["inputs"].items()) {
    if (!fits(dims, shape_of(values.at(name)))) return {};
  }
  for (const auto& [name, dims] : step["shapes_read"].items()) {
    const auto* sizes = values.at(name).GetTensorData<int64_t>();
    if (!fits(dims, Shape(sizes, sizes + shape_of(values.at(name))[0]))) return {};
  }
  for (const Json& pair : step["equal"]) {
    if (lengths.at(pair[0]) != lengths.at(pair[1])) return {};
  }
  return lengths;
}

Values run_model(Ort::Session& session, const Values& values) {
  Ort::IoBinding binding(session);
  const Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  for (const std::string& name : session.GetInputNames()) binding.BindInput(name.c_str(), values.at(name));
  for (const std::string& name : session.GetOutputNames()) binding.BindOutput(name.c_str(), cpu);
  session.Run(Ort::RunOptions(), binding);
  std::vector<Ort::Value> outputs = binding.GetOutputValues();
  Values results;
  for (const std::string& name : binding.GetOutputNames()) results.emplace(name, std::move(outputs[results.size()]));
  return results;
}

}  // namespace

class Application {
 public:
  Application(std::filesystem::path folder, QnnSessions& qnn)
      : folder_(std::move(folder)), manifest_(Json::parse(std::ifstream(folder_ / "manifest.json"))), qnn_(qnn) {}

  const Json& manifest() const { return manifest_; }

  // Adds every step's results to the inputs. The outputs are among them.
  void run(Values& values) {
    for (const Json& step : manifest_["steps"]) {
      const std::optional<Lengths> lengths = step.contains("models") ? fitting_lengths(step, values) : std::nullopt;
      if (!lengths && step["model"].is_null()) throw std::runtime_error("the shapes must be " + step["inputs"].dump());
      values.merge(lengths ? run_region(step, values, *lengths) : run_model(session(step["model"], 0), values));
    }
  }

 private:
  // A model is opened when it is first needed.
  Ort::Session& session(const std::string& name, size_t models_on_npu) {
    const std::filesystem::path path = folder_ / name;
    if (sessions_.count(name) == 0)
      sessions_.emplace(name, models_on_npu > 0 ? qnn_.open_on_npu(path, models_on_npu > 1) : qnn_.open_on_cpu(path));
    return sessions_.at(name);
  }

  // A window's results overwrite those of the window before, from where they are right.
  Values run_region(const Json& step, const Values& values, const Lengths& lengths) {
    size_t model = 0;
    while (step["kind"] == "buckets" && step["lengths"]["n"]["fed"][model] < lengths.at("n")) ++model;
    Values masks;
    for (const auto& [name, dims] : step["masks"].items()) {
      Ort::Value mask = zeros(sized(dims, lengths), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
      std::fill_n(mask.GetTensorMutableData<float>(), mask.GetTensorSizeInBytes() / sizeof(float), 1.0F);
      masks.emplace(name, std::move(mask));
    }
    Values results;
    for (const auto& [name, dims] : step["shapes_written"].items()) {
      const Shape shape = sized(dims, lengths);
      Ort::Value value = zeros({static_cast<int64_t>(shape.size())}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
      std::copy(shape.begin(), shape.end(), value.GetTensorMutableData<int64_t>());
      results.emplace(name, std::move(value));
    }
    for (int64_t index = 0;; ++index) {
      Lengths fed;
      Lengths starts;
      for (const auto& [name, length] : step["lengths"].items()) {
        fed[name] = length["fed"][model];
        starts[name] = index * length["hop"].get<int64_t>();
      }
      Values feed;
      for (const auto& [key, sources] :
           {std::pair{"inputs", &values}, std::pair<const char*, const Values*>{"masks", &masks}}) {
        for (const auto& [name, dims] : step[key].items()) {
          Ort::Value piece = zeros(sized(dims, fed), type_of(sources->at(name)));
          copy(sources->at(name), sized(dims, starts, 0), piece, Shape(dims.size()));
          feed.emplace(name, std::move(piece));
        }
      }
      for (const auto& [name, piece] : run_model(session(step["models"][model], step["models"].size()), feed)) {
        const Json& dims = step["outputs"][name];
        if (index == 0) results.emplace(name, zeros(sized(dims, lengths), type_of(piece)));
        Shape from(dims.size());
        Shape to = sized(dims, starts, 0);
        for (size_t axis = 0; axis < dims.size(); ++axis) {
          if (index > 0 && dims[axis].is_string()) to[axis] += from[axis] = step["skips"][name];
        }
        copy(piece, from, results.at(name), to);
      }
      if (step["kind"] != "windows" || starts["n"] + fed["n"] >= lengths.at("n")) return results;
    }
  }

  std::filesystem::path folder_;
  Json manifest_;
  QnnSessions& qnn_;
  std::map<std::string, Ort::Session> sessions_;
};

// An example of its use: reads raw inputs, and writes output-0.raw, output-1.raw and so on.
int main(int argc, char** argv) try {
  if (argc < 5) throw std::runtime_error("usage: FOLDER PROVIDER BACKEND OUTPUT_FOLDER NAME=FILE.raw:1,80,400...");
  QnnSessions qnn(argv[2], argv[3]);
  Application application(argv[1], qnn);
  const std::vector<std::string> types = {"",      "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                                          "int64", "",        "bool",  "float16", "float64", "uint32", "uint64"};
  Values values;
  for (const Json& port : application.manifest()["inputs"]) {
    const std::string prefix = port["name"].get<std::string>() + "=";
    char** given =
        std::find_if(argv + 5, argv + argc, [&](const std::string& word) { return word.rfind(prefix, 0) == 0; });
    if (given == argv + argc) throw std::runtime_error("the input " + port["name"].dump() + " is missing");
    const std::string text = *given + prefix.size();
    const auto type = std::find(types.begin(), types.end(), port["type"]) - types.begin();
    Ort::Value value =
        zeros(Json::parse("[" + text.substr(text.rfind(':') + 1) + "]"), ONNXTensorElementDataType(type));
    const std::string file = text.substr(0, text.rfind(':'));
    if (std::filesystem::file_size(file) != value.GetTensorSizeInBytes())
      throw std::runtime_error(file + " has another size");
    std::ifstream(file, std::ios::binary).read(value.GetTensorMutableData<char>(), value.GetTensorSizeInBytes());
    values.emplace(port["name"], std::move(value));
  }
  application.run(values);
  int count = 0;
  for (const Json& port : application.manifest()["outputs"]) {
    const Ort::Value& value = values.at(port["name"]);
    const auto path = std::filesystem::path(argv[4]) / ("output-" + std::to_string(count++) + ".raw");
    if (!std::ofstream(path, std::ios::binary).write(value.GetTensorData<char>(), value.GetTensorSizeInBytes()).flush())
      throw std::runtime_error("cannot write " + path.string());
    std::cout << port["name"].get<std::string>() << " " << Json(shape_of(value)) << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
