#include "api/python/native/open_shapes.h"

#include <algorithm>
#include <mutex>

#include "api/python/native/gil.h"
#include "api/runtime/internal.h"
#include "delegate/target/target.h"
#include "npuc/device.h"
#include "runtime/executors/onnx_runtime.h"
#include "serializer/arrays/file_sets.h"
#include "serializer/arrays/stored_array.h"

namespace npuc::python {
namespace {

std::vector<std::string> to_strings(const nb::list& texts) {
  std::vector<std::string> strings;
  for (const nb::handle text : texts) strings.push_back(to_string(text));
  return strings;
}

// For each item of the data, its files, each with the input that it is for, if that is known.
nb::list find_data_files(const nb::list& paths, const nb::list& inputs, const nb::list& state) {
  std::vector<NamedType> ports;
  const std::vector<std::string> fed_back = to_strings(state);
  for (const std::string& name : to_strings(inputs))
    ports.push_back({name, {}, std::ranges::count(fed_back, name) > 0});
  nb::list items;
  for (const arrays::FileSet& set : arrays::find_file_sets(to_strings(paths), ports).sets) {
    nb::list files;
    for (const arrays::DataFile& file : set.files)
      files.append(nb::make_tuple(to_python(file.path), to_python(file.input)));
    items.append(files);
  }
  return items;
}

// An array with no name has the empty one, and that of a .raw file is bytes. Those that cannot be read are left out of
// a file that has others.
nb::dict read_arrays(nb::handle path) {
  std::vector<arrays::StoredArray> stored = arrays::open_arrays(to_string(path));
  Arrays found;
  for (arrays::StoredArray& array : stored) {
    try {
      array.type();
    } catch (const Error&) {
      if (stored.size() > 1) continue;
    }
    found.emplace(array.name, arrays::at_place(array.where, [&] { return to_array(array.read(array.type().shape)); }));
  }
  return to_python(found);
}

class Simulator {
 public:
  Simulator(std::string path, const std::string& soc, int64_t max_memory)
      : path_(std::move(path)), settings_{find_target(soc)}, max_memory_(max_memory) {
    open();
  }

  Arrays run(const Arrays& inputs, const std::vector<std::string>& outputs) {
    const std::lock_guard lock(mutex_);
    if (!runtime_->is_usable()) open();  // After a crash, or Ctrl-C.
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, array] : inputs) tensors.emplace(name, to_tensor(array));
    const std::vector<Tensor> results = runtime_->run(tensors, outputs, kMostSeconds);
    Arrays arrays;
    for (size_t i = 0; i < outputs.size(); ++i) arrays.emplace(outputs[i], to_array(results[i]));
    return arrays;
  }

 private:
  static constexpr double kMostSeconds = 3600;

  void open() {
    runtime_.emplace(OnnxRuntime::Provider::kQualcomm, max_memory_);
    runtime_->open(path_, settings_, true, kMostSeconds);
  }

  std::string path_;
  HtpSettings settings_;
  int64_t max_memory_;
  std::mutex mutex_;
  std::optional<OnnxRuntime> runtime_;
};

}  // namespace

void bind_open_shapes(nb::module_& module) {
  module.def("find_data_files", &find_data_files);
  module.def("read_arrays", &read_arrays);
  module.def("require_device_tools", [](nb::handle target) {
    const std::string name = to_string(target);
    const WithoutGil released;
    require_device_tools(name);
  });
  nb::class_<Simulator>(module, "Simulator")
      .def("__init__",
           [](Simulator* self, nb::handle path, nb::handle soc, int64_t max_memory) {
             const std::string file = to_string(path);
             const std::string target = to_string(soc);
             const WithoutGil released;
             new (self) Simulator(file, target, max_memory);
           })
      .def("run", [](Simulator& self, const nb::dict& inputs, const nb::list& outputs) {
        const Arrays arrays = to_arrays(inputs, Hold::kBorrow);
        const std::vector<std::string> names = to_strings(outputs);
        return to_python([&] {
          const WithoutGil released;
          return self.run(arrays, names);
        }());
      });
}

}  // namespace npuc::python
