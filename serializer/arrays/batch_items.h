#pragma once

#include <functional>

#include "serializer/arrays/bundle.h"

// Data with a file for each item of a batch, which is how Qualcomm's tools read an input list.
namespace npuc::arrays {

// How many sets of files like this one fill a batch: 1, unless it holds a single item of a larger one.
int64_t sets_per_batch(std::vector<StoredArray> first, const std::vector<Interface>& interfaces, bool native_raw);

// One bundle from the sets that fill a batch. State is the first's.
Bundle join_items(const std::function<std::vector<StoredArray>(int64_t)>& open_item, int64_t count,
                  const std::string& where, const Interface& interface, bool native_raw, std::set<std::string>& unused);

}  // namespace npuc::arrays
