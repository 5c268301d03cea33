#include "serializer/arrays/sample_reader.h"

#include <algorithm>

#include "core/support/checked.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "serializer/arrays/batch_items.h"
#include "serializer/arrays/file_sets.h"

namespace npuc {
namespace {

using arrays::Bundle;
using arrays::StoredArray;

std::vector<StoredArray> open_set(const arrays::FileSet& set, const std::vector<NamedType>& inputs) {
  std::vector<StoredArray> arrays;
  for (const arrays::DataFile& file : set.files) {
    std::vector<StoredArray> held = arrays::open_arrays(file.path);
    if (!file.input.empty()) {
      if (held.size() > 1) std::erase_if(held, [&](const StoredArray& array) { return array.name != file.input; });
      require(!held.empty(), "{} holds several arrays, and none is named {}", quote(file.path), quote(file.input));
      // A .pb tensor that is named after an input goes to that input, whatever the number in its file name.
      const bool names_itself = file.path.ends_with(".pb") && index_of_port(inputs, held[0].name) < inputs.size();
      if (!names_itself) held[0].name = file.input;
    } else if (file.path.ends_with(".pb") && index_of_port(inputs, held[0].name) == inputs.size()) {
      held[0].name.clear();
    }
    std::move(held.begin(), held.end(), std::back_inserter(arrays));
  }
  return arrays;
}

bool is_all_zero(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  return std::all_of(values.begin(), values.end(), [](float value) { return value == 0; });
}

}  // namespace

SampleReader::SampleReader(const std::vector<std::string>& paths, bool native_raw, std::vector<Interface> interfaces)
    : interfaces_(std::move(interfaces)) {
  arrays::FileSets found = arrays::find_file_sets(paths, interfaces_.at(0).inputs);
  if (paths.empty()) found.sets.push_back({{}, "the data"});  // Enough for a model with no inputs.
  files_ = found.lists;
  for (const arrays::FileSet& set : found.sets) {
    for (const arrays::DataFile& file : set.files) files_.push_back(file.path);
  }
  const int64_t items =
      arrays::sets_per_batch(open_set(found.sets.at(0), interfaces_[0].inputs), interfaces_, native_raw);
  require(std::ssize(found.sets) % items == 0,
          "{} holds one item of a batch, and the data's {} are no whole number of batches of {}", found.sets[0].where,
          count_of(std::ssize(found.sets), "item"), items);
  const int64_t bundles = std::ssize(found.sets) / items;
  open_bundle_ = [all = std::move(found.sets), interfaces = interfaces_, native_raw, items](
                     int64_t index, Unused& unused) -> std::optional<Bundle> {
    const int64_t first = index * items;
    if (first >= std::ssize(all)) return std::nullopt;
    const auto open = [&](int64_t item) { return open_set(all[first + item], interfaces[0].inputs); };
    if (items > 1)
      return arrays::join_items(open, items, "the batch from " + all[first].where, interfaces[0], native_raw, unused);
    return Bundle(open(0), all[first].where, interfaces, native_raw, unused);
  };
  for (int64_t index = 0; index < bundles; ++index) {
    if (const auto bundle = open_bundle_(index, unused_)) sample_count_ = checked_add(sample_count_, bundle->size());
  }
}

SampleReader::SampleReader(std::function<std::optional<Item>(int64_t)> items, std::vector<Interface> interfaces)
    : interfaces_(std::move(interfaces)) {
  open_bundle_ = [items = std::move(items), interfaces = interfaces_](int64_t index, Unused& unused) {
    const std::optional<Item> item = items(index);
    if (!item) return std::optional<Bundle>();
    const std::string where = fmt::format("item {} of the data", index);
    std::vector<StoredArray> arrays;
    for (const auto& [name, tensor] : *item) {
      arrays.push_back(StoredArray::of(name, fmt::format("{}, array {}", where, quote(name)), tensor));
    }
    return std::optional(Bundle(std::move(arrays), where, interfaces, false, unused));
  };
}

std::optional<Sample> SampleReader::next() {
  const bool opens_bundle = !bundle_ || bundle_->is_done();
  if (opens_bundle) {
    if (!bundle_ && samples_read_ > 0) return std::nullopt;
    bundle_ = open_bundle_(bundles_opened_++, unused_);
    require(bundle_ || samples_read_ > 0, "the data holds no samples");
    if (!bundle_) return std::nullopt;
    if (samples_read_ == 0) first_graph_ = bundle_->graph();
    if (samples_read_ == 0 || stacking_ == Stacking::kSingle) stacking_ = bundle_->stacking();
    if (samples_read_ > 0 && stacking_ == Stacking::kSingle) stacking_ = Stacking::kNewAxis;
  }
  Sample sample{.origin = bundle_->origin(), .graph = bundle_->graph(), .index = samples_read_};
  const bool starts_stream = samples_read_ == 0 || (opens_bundle && has_separate_streams_);
  const Interface& interface = interface_of(sample);
  for (const auto [output, input] : interface.state) {
    if (!starts_stream && !(interface.inputs[input].may_be_fed_by_hand && bundle_->gives(input)))
      sample.fed_back.push_back(input);
  }
  require(sample.graph == first_graph_ || allows_several_shapes_,
          "{} has other shapes than the samples before it; give each shape a run of its own", sample.origin);
  sample.inputs = bundle_->next();
  note_variation(sample.inputs);
  ++samples_read_;
  return sample;
}

void SampleReader::note_variation(const std::vector<Tensor>& inputs) {
  if (samples_read_ == 0) unvaried_.assign(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (unvaried_[i] != inputs[i]) unvaried_[i].reset();
  }
}

std::vector<std::string> SampleReader::warnings() const {
  std::vector<std::string> warnings;
  if (!unused_.empty()) {
    const std::vector<std::string> names(unused_.begin(), unused_.end());
    warnings.push_back(
        fmt::format("the model has no input named {}, so that part of the data was not used", quote_list(names)));
  }
  for (size_t i = 0; i < unvaried_.size() && samples_read_ > 1; ++i) {
    const NamedType& input = interfaces_[first_graph_].inputs[i];
    const std::optional<Tensor>& value = unvaried_[i];
    if (!value || input.is_state || input.type.elements() == 0) continue;
    const bool could_be_fed = std::ranges::any_of(interfaces_[first_graph_].outputs, [&](const NamedType& output) {
      return output.type.elements() == input.type.elements();
    });
    warnings.push_back(fmt::format(
        "the input {} never varies: it is {} in all {} samples{}", quote(input.name),
        is_all_zero(*value) ? "zero" : "the same", samples_read_,
        could_be_fed ? "; if it is state, add " + spelled::words_by_name("state", {{"OUTPUT", input.name}}) : ""));
  }
  return warnings;
}

}  // namespace npuc
