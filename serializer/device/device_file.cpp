#include "serializer/device/device_file.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/ir/footprint.h"
#include "core/ir/ops/conversion.h"
#include "core/rewrite/subgraph.h"
#include "core/support/file_kind.h"
#include "core/support/mapped_file.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "delegate/delegate.h"
#include "frontend/file/reader.h"
#include "frontend/file/writer.h"
#include "serializer/device/cpu_functions.h"
#include "serializer/onnx/block_products.h"
#include "serializer/onnx/export.h"

namespace npuc {
namespace {

using frontend::Model;
using frontend::OnnxAttribute;
using frontend::OnnxNode;
using frontend::ValueInfo;
using Sharing = OnnxRuntime::Sharing;

constexpr const char* kContextDomain = "com.microsoft";
constexpr const char* kTargetKey = "npuc.target";
constexpr const char* kStampKey = "ep_compatibility_info.QNNExecutionProvider";

bool is_context(const OnnxNode& node) { return node.op_type == "EPContext" && node.domain == kContextDomain; }

bool is_for_device(const Model& model) { return std::ranges::any_of(model.graph.nodes, is_context); }

template <class T>
const T* attribute_of(const OnnxNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &OnnxAttribute::name);
  return found != node.attributes.end() ? std::get_if<T>(&found->value) : nullptr;
}

// The provider's order of attributes is not fixed, so they are sorted.
void set_attribute(OnnxNode& node, const std::string& name, OnnxAttribute::Value value) {
  std::erase_if(node.attributes, [&](const OnnxAttribute& attribute) { return attribute.name == name; });
  node.attributes.push_back({name, std::move(value)});
  std::ranges::sort(node.attributes, {}, &OnnxAttribute::name);
}

// The file that holds the node's binary, if it has one and that is not inside it.
const std::string* binary_name(const OnnxNode& node) {
  const auto is_off = [&](std::string_view name) {
    const int64_t* flag = attribute_of<int64_t>(node, name);
    return flag != nullptr && *flag == 0;
  };
  if (!is_context(node) || is_off("main_context") || !is_off("embed_mode")) return nullptr;
  return attribute_of<std::string>(node, "ep_cache_context");
}

ValueInfo declared(const Graph& graph, const std::string& name, ValueId value) {
  return ValueInfo::of(name, frontend::element_type_of(graph.type(value).dtype), graph.shape(value));
}

// Joins the partitions' models into one. Only the names of the tensors between them mean the same in each.
class Splicer {
 public:
  explicit Splicer(const Graph& whole) : whole_(whole) {
    model_ = to_onnx_model(Graph());
    model_.opsets[kContextDomain] = 1;
    model_.graph.name = whole.name;
    model_.metadata = whole.metadata;
    for (const Port& port : whole.inputs()) model_.graph.inputs.push_back(declared(whole, port.name, port.value));
    for (const Port& port : whole.outputs()) model_.graph.outputs.push_back(declared(whole, port.name, port.value));
    for (size_t index = 0; index < whole.value_count(); ++index)
      tensor_names_.reserve(whole.value_name(static_cast<ValueId>(index)));
  }

  void add(Model part, const Subgraph& source) {
    const bool is_compiled = is_for_device(part);
    if (!is_compiled) spell_out_functions(part.graph);
    std::map<std::string, std::string> names = {{"", ""}};
    for (const std::vector<ValueId>* ports : {&source.inputs, &source.outputs}) {
      for (const ValueId value : *ports) names[whole_.value_name(value)] = whole_.value_name(value);
    }
    const auto rename = [&](std::string& name) {
      if (!names.contains(name)) names[name] = tensor_names_.make(name);
      name = names[name];
    };
    frontend::OnnxGraph& graph = model_.graph;
    for (frontend::StoredTensor& tensor : part.graph.initializers)
      rename(graph.initializers.emplace_back(std::move(tensor)).name);
    for (OnnxNode& node : part.graph.nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
      node.name = node_names_.make(node.name);
      graph.nodes.push_back(std::move(node));
    }
    for (const ValueId value : source.outputs) {  // No shape is inferred through an EPContext node.
      if (!whole_.is_output(value)) graph.value_infos.push_back(declared(whole_, whole_.value_name(value), value));
    }
    if (!is_compiled) {  // An op such as RMSNormalization needs a later opset.
      for (const auto& [domain, version] : part.opsets)
        model_.opsets[domain] = std::max(model_.opsets[domain], version);
    }
    if (const auto stamp = part.metadata.find(kStampKey); stamp != part.metadata.end())
      model_.metadata[kStampKey] = stamp->second;
  }

  Model finish() && { return std::move(model_); }

 private:
  const Graph& whole_;
  Model model_;
  frontend::UniqueNames tensor_names_;
  frontend::UniqueNames node_names_;
};

class PartitionCompiler {
 public:
  // `shared` is the number of NPU partitions that are to share one binary, or 0.
  PartitionCompiler(const HtpSettings& settings, OnnxRuntime& runtime, int64_t shared)
      : settings_(settings), runtime_(runtime), shared_(shared) {}

  Model compile(const Graph& shipped) {
    Splicer splicer(shipped);
    for (const Partition& partition : device_partitions(shipped)) {
      std::vector<NodeId> nodes;
      for (const PlacedNode& node : partition.nodes) nodes.push_back(node.id);
      const Subgraph part = extract(shipped, nodes);
      try {
        splicer.add(partition.device == Device::kNpu ? context_for(part.graph) : to_onnx_model(part.graph), part);
      } catch (const WorkerFailure& failure) {
        throw CompileFailure(failure, std::move(nodes));
      }
    }
    Model model = std::move(splicer).finish();
    model.metadata[kTargetKey] = settings_.target.name;
    return model;
  }

  DeviceFile with_binaries(Model model) const {
    DeviceFile file{std::move(model)};
    for (size_t index = 0; index < file.model.graph.nodes.size(); ++index) {
      if (const std::string* name = binary_name(file.model.graph.nodes[index]))
        file.binaries.emplace_back(index, map_file(runtime_.folder() + "/" + *name));
    }
    return file;
  }

 private:
  // Each partition gets a file name of its own: the provider names an HTP context after its file, and two in one model
  // must differ.
  Model context_for(const Graph& graph) {
    const std::string stem = fmt::format("part{}", compiled_++);
    const std::string path = runtime_.folder() + "/" + stem;
    OutputFiles scratch({});
    export_onnx(graph, scratch, path + ".onnx");
    scratch.commit();
    seconds_ = (shared_ > 0 ? seconds_ : 0) + seconds_to_compile(graph);
    const Sharing sharing = shared_ == 0 ? Sharing::kNone : compiled_ < shared_ ? Sharing::kMoreFollow : Sharing::kLast;
    HtpSettings settings = settings_;
    settings.integer_blocks = wants_integer_blocks(graph);
    runtime_.compile(stem, settings, seconds_, sharing);
    return frontend::read_model(map_file(path + "_ctx.onnx"), path + "_ctx.onnx");
  }

  const HtpSettings& settings_;
  OnnxRuntime& runtime_;
  int64_t shared_;
  int64_t compiled_ = 0;
  double seconds_ = 0;
};

// The provider refuses a name with ".." in it.
std::string name_beside(const std::string& path) {
  std::string name = std::filesystem::path(path).filename();
  require(name.find("..") == std::string::npos, "ONNX Runtime will not load {}; choose a name without '..'",
          quote(name));
  return name;
}

TensorType type_of(const ValueInfo& info) {
  const auto is_open = [](const frontend::Dimension& dimension) { return dimension.size < 0; };
  require(info.shape && std::ranges::none_of(*info.shape, is_open), "the shape of {} is not fixed", quote(info.name));
  TensorType type{frontend::to_edge_dtype(info.type), {}};
  for (const frontend::Dimension& dimension : *info.shape) type.shape.push_back(dimension.size);
  type.check();
  return type;
}

}  // namespace

int64_t DeviceFile::context_count() const { return std::ranges::count_if(model.graph.nodes, is_context); }

std::vector<std::string> DeviceFile::cpu_nodes() const {
  std::vector<std::string> names;
  for (const OnnxNode& node : model.graph.nodes) {
    if (!is_context(node)) names.push_back(node.name);
  }
  return names;
}

// The provider refuses a partition that only quantizes or dequantizes, and one that ONNX Runtime folds into constants.
// Those are left to the CPU.
std::vector<Partition> device_partitions(const Graph& graph) {
  std::vector<bool> varies(graph.value_count());
  for (const Port& port : graph.inputs()) varies[index_of(port.value)] = true;
  std::vector<Partition> partitions = partition(graph);
  for (Partition& each : partitions) {
    bool has_work = false;
    for (const PlacedNode& placed : each.nodes) {
      const Node& node = graph.node(placed.id);
      if (std::ranges::none_of(node.inputs, [&](ValueId input) { return varies[index_of(input)]; })) continue;
      for (const ValueId output : node.outputs) varies[index_of(output)] = true;
      if (!node.op.is<ops::Convert>() || (graph.encoding(node.input()) && graph.encoding(node.output())))
        has_work = true;
    }
    if (!has_work) each.device = Device::kCpu;
  }
  return partitions;
}

int64_t count_contexts(const Graph& shipped) {
  return std::ranges::count(device_partitions(shipped), Device::kNpu, &Partition::device);
}

const Target& find_soc(std::string_view name) {
  const Target& target = find_target(name);
  if (target.is_soc()) return target;
  std::vector<std::string> socs;
  for (const Target& other : all_targets()) {
    if (other.is_soc() && other.arch == target.arch) socs.emplace_back(other.name);
  }
  fail_usage("a device file is for one SoC, not for {}; give one of these as {}: {}", target.name,
             spelled::option("target"), join(socs));
}

double seconds_to_compile(const Graph& graph) {
  double megabytes = static_cast<double>(activation_bytes(graph)) / 1e6;
  for (size_t index = 0; index < graph.value_count(); ++index) {
    if (const Tensor* constant = graph.constant(static_cast<ValueId>(index)))
      megabytes += static_cast<double>(constant->data.size()) / 1e6;
  }
  return 10 + 0.25 * static_cast<double>(graph.node_count()) + megabytes;
}

DeviceFile compile_for_device(const Graph& shipped, const HtpSettings& settings, OnnxRuntime& runtime) {
  PartitionCompiler compiler(settings, runtime, 0);
  return compiler.with_binaries(compiler.compile(shipped));
}

std::vector<DeviceFile> compile_with_shared_weights(std::span<const Graph> graphs, const HtpSettings& settings,
                                                    OnnxRuntime& runtime) {
  int64_t on_npu = 0;
  for (const Graph& graph : graphs) on_npu += count_contexts(graph);
  PartitionCompiler compiler(settings, runtime, on_npu);
  std::vector<DeviceFile> files;
  for (const Graph& graph : graphs) files.push_back({compiler.compile(graph)});
  for (DeviceFile& file : files) file = compiler.with_binaries(std::move(file.model));
  return files;
}

void write_device_file(DeviceFile file, OutputFiles& files, const std::string& path, size_t limit) {
  size_t bytes = 0;
  for (const auto& [node, binary] : file.binaries) bytes += binary.size();
  int count = 0;
  for (const auto& [index, binary] : file.binaries) {
    OnnxNode& node = file.model.graph.nodes[index];
    if (bytes <= limit) {
      set_attribute(node, "embed_mode", int64_t{1});
      set_attribute(node, "ep_cache_context", std::string(reinterpret_cast<const char*>(binary.data()), binary.size()));
    } else {
      const std::string beside = fmt::format("{}.{}.bin", path, count++);
      set_attribute(node, "ep_cache_context", name_beside(beside));
      files.open(beside).write(binary.bytes());
    }
  }
  frontend::write_model(file.model, files, path);
}

std::vector<std::string> write_shared_device_files(std::vector<DeviceFile> shared, OutputFiles& files,
                                                   const std::string& path) {
  std::vector<std::string> paths;
  const std::string beside = path + ".bin";
  Buffer common;
  for (DeviceFile& file : shared) {
    // A model's first EPContext node loads the binary for all its others.
    for (const auto& [index, binary] : file.binaries) {
      OnnxNode& node = file.model.graph.nodes[index];
      const bool is_first = index == file.binaries[0].first;
      set_attribute(node, "main_context", int64_t{is_first ? 1 : 0});
      set_attribute(node, "ep_cache_context", is_first ? name_beside(beside) : "");
      common = binary;
    }
    std::filesystem::path name = path;
    if (!paths.empty()) name.replace_extension(fmt::format(".{}{}", paths.size(), name.extension().string()));
    frontend::write_model(file.model, files, paths.emplace_back(name));
  }
  files.open(beside).write(common.bytes());
  return paths;
}

OnnxOutline read_outline(const std::string& path) {
  const Model model = frontend::read_model(map_file(path), path);
  OnnxOutline outline{.is_device_file = is_for_device(model), .files = model.files};
  outline.ports.name = model.graph.name;
  outline.ports.metadata = model.metadata;
  std::set<std::string> constants;
  for (const frontend::StoredTensor& tensor : model.graph.initializers) constants.insert(tensor.name);
  for (const ValueInfo& input : model.graph.inputs) {
    if (!constants.contains(input.name)) outline.ports.add_input(input.name, type_of(input));
  }
  for (const ValueInfo& output : model.graph.outputs) {
    const TensorType type = type_of(output);
    require(type.bytes() <= MemoryLimit(0).bytes(), "the output {} is larger than the memory", quote(output.name));
    outline.ports.add_output(output.name, outline.ports.add_constant({type, MutableBuffer(type.bytes()).freeze()}));
  }
  if (const auto found = model.metadata.find(kTargetKey); found != model.metadata.end())
    outline.target = find_target(found->second);
  for (const OnnxNode& node : model.graph.nodes) {
    if (const std::string* name = binary_name(node))
      outline.files.push_back(std::filesystem::path(path).replace_filename(*name));
  }
  return outline;
}

bool holds_device_model(const std::string& path) {
  std::error_code error;  // A pipe is not looked at, since it can be read only once.
  if (!std::filesystem::is_regular_file(path, error)) return false;
  try {
    const Buffer file = map_file(path);
    return !is_context_file(file.bytes()) && is_for_device(frontend::read_model(file, path));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace npuc
