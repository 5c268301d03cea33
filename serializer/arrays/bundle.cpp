#include "serializer/arrays/bundle.h"

#include <algorithm>

#include "core/support/spelling.h"
#include "core/support/text.h"
#include "serializer/arrays/file_sets.h"

namespace npuc::arrays {
void name_by_position(std::vector<StoredArray>& arrays, const std::vector<NamedType>& inputs) {
  const std::vector<std::string> names = arrays.size() == inputs.size() ? names_of(inputs) : required_names(inputs);
  for (size_t i = 0; i < arrays.size(); ++i) {
    std::string& name = arrays[i].name;
    const bool is_unnamed =
        name.empty() || (name == fmt::format("arr_{}", i) && index_of_port(inputs, name) == inputs.size());
    if (!is_unnamed) continue;
    require(arrays.size() == names.size(),
            "{} does not say which input it is for, and the model takes {}; give NAME=PATH for each, or an .npz keyed "
            "by these names",
            arrays[i].where, describe_ports(inputs));
    name = names[i];
  }
}

Bundle::Bundle(std::vector<StoredArray> arrays, std::string where, const std::vector<Interface>& interfaces,
               bool native_raw, std::set<std::string>& unused)
    : where_(std::move(where)), inputs_(interfaces.at(0).inputs), arrays_(inputs_.size()) {
  name_by_position(arrays, inputs_);
  std::vector<std::string> others;
  for (StoredArray& array : arrays) {
    const size_t index = index_of_port(inputs_, array.name);
    if (index == inputs_.size()) {
      others.push_back(array.name);
      continue;
    }
    require(!arrays_[index], "{} gives the input {} twice", where_, quote(array.name));
    arrays_[index] = std::move(array);
  }
  std::vector<NamedType> missing;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!arrays_[i] && !inputs_[i].is_state) missing.push_back(inputs_[i]);
  }
  require(missing.empty(), "{} has nothing for the {} {}{}", where_, missing.size() == 1 ? "input" : "inputs",
          describe_ports(missing),
          others.empty() ? "; if an output feeds it, link the two with " + spelled::option("state")
                         : "; the model has no input named " + quote_list(others));
  unused.insert(others.begin(), others.end());

  choose_graph(interfaces, native_raw);
  const StoredArray* counted = nullptr;
  // The first array sets the number of samples. State goes last, so that it sets the number only if there is no other
  // array.
  for (const bool is_state : {false, true}) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      std::optional<StoredArray>& array = arrays_[i];
      if (!array || inputs_[i].is_state != is_state) continue;
      const std::optional<Fit> fit = fit_shape(*array, inputs_[i], native_raw);
      if (!fit) refuse_shape(*array, inputs_[i], native_raw);
      fit_type(*array, inputs_[i], native_raw);
      if (counted == nullptr) {
        counted = &*array;
        fit_ = *fit;
      }
      if (inputs_[i].may_be_fed_by_hand && fit->samples == size()) fed_by_hand_.insert(i);
      require(is_state || fit->samples == size(), "{} holds {}, and {} holds {}", counted->where,
              count_of(size(), "sample"), array->where, fit->samples);
    }
  }
}

// Of the graphs that fit, the one that takes the data in the fewest runs.
void Bundle::choose_graph(const std::vector<Interface>& interfaces, bool native_raw) {
  std::optional<int64_t> fewest;
  std::vector<std::string> choices;
  for (size_t graph = 0; graph < interfaces.size(); ++graph) {
    bool fits = true;
    int64_t samples = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::optional<StoredArray>& array = arrays_[i];
      if (!array) continue;
      const std::optional<Fit> fit = fit_shape(*array, interfaces[graph].inputs.at(i), native_raw);
      fits = fits && fit;
      if (fit) samples = std::max(samples, fit->samples);
    }
    if (fits && (!fewest || samples < *fewest)) {
      fewest = samples;
      graph_ = graph;
    }
    choices.push_back(describe_ports(interfaces[graph].inputs));
  }
  if (!fewest && interfaces.size() > 1) {
    std::vector<NamedType> given;
    for (const std::optional<StoredArray>& array : arrays_) {
      if (array) given.push_back({array->name, array->type()});
    }
    fail("{} holds {}, which fits none of the model's graphs. They take:\n  {}", where_, describe_ports(given),
         join(choices, "\n  "));
  }
  inputs_ = interfaces[graph_].inputs;
}

std::string Bundle::origin() const { return size() == 1 ? where_ : fmt::format("{}, sample {}", where_, position_); }

bool Bundle::gives(size_t input) const {
  return arrays_[input] && (!inputs_[input].is_state || position_ == 0 || fed_by_hand_.contains(input));
}

std::vector<Tensor> Bundle::next() {
  std::vector<Tensor> sample;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::optional<StoredArray>& array = arrays_[i];
    const TensorType& type = inputs_[i].type;
    sample.push_back(gives(i) ? read_sample(*array, inputs_[i])
                              : Tensor::from_floats(type, std::vector<float>(type.elements())));
  }
  ++position_;
  return sample;
}

}  // namespace npuc::arrays
