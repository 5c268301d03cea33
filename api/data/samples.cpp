#include "api/data/samples.h"

namespace npuc {

std::vector<Interface> interfaces_of(const CompiledModel& model, const std::vector<StateLink>& links) {
  const Program& program = program_of(model);
  std::vector<Interface> interfaces;
  for (const Entry& entry : program.entries)
    interfaces.push_back(Interface::of(entry.host.graph, to_pairs(links), program.state));
  return interfaces;
}

SampleReader open_samples(const Data& data, std::vector<Interface> interfaces) {
  if (const auto* files = std::get_if<DataFiles>(&data)) {
    SampleReader reader(files->paths, files->native_raw, std::move(interfaces));
    if (files->separate_streams) reader.separate_streams();
    return reader;
  }
  const auto* streams = std::get_if<DataStreams>(&data);
  const DataFunction function = streams != nullptr ? streams->items : std::get<DataFunction>(data);
  const auto items = [function](int64_t index) -> std::optional<SampleReader::Item> {
    const std::optional<Arrays> arrays = function(index);
    if (!arrays) return std::nullopt;
    SampleReader::Item item;
    for (const auto& [name, array] : *arrays) item.emplace(name, to_tensor(array));
    return item;
  };
  SampleReader reader(items, std::move(interfaces));
  if (streams != nullptr) reader.separate_streams();
  return reader;
}

Arrays to_arrays(const std::vector<NamedType>& ports, const std::vector<Tensor>& tensors) {
  Arrays arrays;
  for (size_t i = 0; i < ports.size(); ++i) arrays.emplace(ports[i].name, to_array(tensors[i]));
  return arrays;
}

}  // namespace npuc
