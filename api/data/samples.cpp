#include "api/data/samples.h"

#include "api/runtime/internal.h"

namespace npuc {

std::vector<Interface> interfaces_of(const CompiledModel& model) {
  std::vector<Interface> interfaces;
  for (const LoweredGraph& lowered : context_of(model).graphs) interfaces.push_back(Interface::of(lowered.graph));
  return interfaces;
}

void link_state(std::vector<Interface>& interfaces, const std::vector<StateLink>& links) {
  for (Interface& interface : interfaces) {
    for (const StateLink& link : links) interface.link_state(link.output, link.input);
  }
}

SampleReader open_samples(const Data& data, std::vector<Interface> interfaces) {
  if (const auto* files = std::get_if<DataFiles>(&data))
    return {files->paths, files->native_raw, std::move(interfaces)};
  const auto items = [function = std::get<DataFunction>(data)](int64_t index) -> std::optional<SampleReader::Item> {
    const std::optional<Arrays> arrays = function(index);
    if (!arrays) return std::nullopt;
    SampleReader::Item item;
    for (const auto& [name, array] : *arrays) item.emplace(name, to_tensor(array));
    return item;
  };
  return {items, std::move(interfaces)};
}

Arrays to_arrays(const std::vector<NamedType>& ports, const std::vector<Tensor>& tensors) {
  Arrays arrays;
  for (size_t i = 0; i < ports.size(); ++i) arrays.emplace(ports[i].name, to_array(tensors[i]));
  return arrays;
}

}  // namespace npuc
