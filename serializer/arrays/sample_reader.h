#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/ir/sample.h"
#include "serializer/arrays/bundle.h"

namespace npuc {

// The one reader of users' data. It holds a sample at a time. For another pass, make another reader.
class SampleReader {
 public:
  using Item = std::map<std::string, Tensor>;

  // Checks the names, shapes and types in every file first, so that a long run does not end at a bad one.
  SampleReader(const std::vector<std::string>& paths, bool native_raw, std::vector<Interface> interfaces);

  // Asks for items 0, 1, 2... until there are none. An item is read as an .npz would be.
  SampleReader(std::function<std::optional<Item>(int64_t)> items, std::vector<Interface> interfaces);

  // From now on each file, or item, starts a new stream. By default all the data is one stream.
  void separate_streams() { has_separate_streams_ = true; }

  // Lets samples fit different interfaces. By default all must fit the same one.
  void allow_several_shapes() { allows_several_shapes_ = true; }

  // Nothing after the last sample. Fails if the data has no samples at all.
  std::optional<Sample> next();

  const Interface& interface_of(const Sample& sample) const { return interfaces_[sample.graph]; }
  int64_t sample_count() const { return sample_count_; }  // 0 if it is not known.
  int64_t samples_read() const { return samples_read_; }
  const std::vector<std::string>& files() const { return files_; }

  // How results should be stacked to look like the data that has been read.
  Stacking stacking() const { return stacking_; }

  // Warnings about the data read so far: arrays that were not used, and inputs that never varied.
  std::vector<std::string> warnings() const;

 private:
  using Unused = std::set<std::string>;

  void note_variation(const std::vector<Tensor>& inputs);

  std::vector<Interface> interfaces_;
  std::function<std::optional<arrays::Bundle>(int64_t, Unused&)> open_bundle_;
  std::optional<arrays::Bundle> bundle_;
  int64_t bundles_opened_ = 0;
  int64_t sample_count_ = 0;
  int64_t samples_read_ = 0;
  size_t first_graph_ = 0;
  bool has_separate_streams_ = false;
  bool allows_several_shapes_ = false;
  Stacking stacking_ = Stacking::kSingle;
  std::vector<std::string> files_;
  Unused unused_;
  std::vector<std::optional<Tensor>> unvaried_;  // For each input, the only value that it has had.
};

}  // namespace npuc
