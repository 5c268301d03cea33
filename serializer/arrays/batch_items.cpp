#include "serializer/arrays/batch_items.h"

#include <algorithm>

namespace npuc::arrays {
namespace {

Interface of_one_item(Interface interface) {
  for (NamedType& input : interface.inputs) {
    if (!input.is_state) input.type.shape[0] = 1;
  }
  return interface;
}

}  // namespace

int64_t sets_per_batch(std::vector<StoredArray> first, const std::vector<Interface>& interfaces, bool native_raw) {
  const std::vector<NamedType>& inputs = interfaces[0].inputs;
  const auto leader = std::ranges::find(inputs, false, &NamedType::is_state);
  if (interfaces.size() > 1 || leader == inputs.end() || leader->type.rank() == 0) return 1;
  const int64_t batch = leader->type.shape[0];
  const auto has_batch = [&](const NamedType& input) {
    return input.is_state || (input.type.rank() > 0 && input.type.shape[0] == batch);
  };
  if (batch < 2 || !std::ranges::all_of(inputs, has_batch)) return 1;

  name_by_position(first, inputs);
  const Interface item = of_one_item(interfaces[0]);
  int64_t items = 0;
  for (const StoredArray& array : first) {
    const size_t index = index_of_port(inputs, array.name);
    if (index == inputs.size() || inputs[index].is_state) continue;
    // A .raw file that fits a whole batch, with or without --native-raw, is taken for a batch and not for one item.
    if (fit_shape(array, inputs[index], native_raw) || fit_shape(array, inputs[index], !native_raw)) return 1;
    const std::optional<Fit> fit = fit_shape(array, item.inputs[index], native_raw);
    if (!fit || fit->samples != 1) return 1;
    ++items;
  }
  return items > 0 ? batch : 1;
}

Bundle join_items(const std::function<std::vector<StoredArray>(int64_t)>& open_item, int64_t count,
                  const std::string& where, const Interface& interface, bool native_raw,
                  std::set<std::string>& unused) {
  const std::vector<NamedType>& inputs = interface.inputs;
  const std::vector<Interface> item = {of_one_item(interface)};
  std::vector<std::optional<std::vector<std::byte>>> joined(inputs.size());
  for (int64_t index = 0; index < count; ++index) {
    Bundle bundle(open_item(index), where, item, native_raw, unused);
    require(bundle.size() == 1, "{} holds more than the one item of a batch that the files before it hold",
            bundle.origin());
    for (size_t i = 0; index == 0 && i < inputs.size(); ++i) {
      if (bundle.gives(i)) joined[i].emplace();
    }
    const std::vector<Tensor> tensors = bundle.next();
    for (size_t i = 0; i < inputs.size(); ++i) {
      std::optional<std::vector<std::byte>>& all = joined[i];
      const std::span<const std::byte> bytes = tensors[i].data.bytes();
      if (all && (index == 0 || !inputs[i].is_state)) all->insert(all->end(), bytes.begin(), bytes.end());
    }
  }
  std::vector<StoredArray> arrays;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto& all = joined[i])
      arrays.push_back(StoredArray::of(inputs[i].name, where, {inputs[i].type, Buffer::copy_of(*all)}));
  }
  return {std::move(arrays), where, {interface}, false, unused};
}

}  // namespace npuc::arrays
