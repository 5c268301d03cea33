#pragma once

#include <functional>

#include "serializer/arrays/bundle.h"

// Reads data that has a file for each item of a batch, which is how Qualcomm's tools read an input list.
namespace npuc::arrays {

// How many file sets like `first` fill a batch: the batch size if it holds a single item, and otherwise 1.
int64_t sets_per_batch(std::vector<StoredArray> first, const std::vector<Interface>& interfaces, bool native_raw);

// Joins the file sets that fill a batch into one bundle. State comes from the first set.
Bundle join_items(const std::function<std::vector<StoredArray>(int64_t)>& open_item, int64_t count,
                  const std::string& where, const Interface& interface, bool native_raw, std::set<std::string>& unused);

}  // namespace npuc::arrays
