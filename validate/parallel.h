#pragma once

#include <cstddef>
#include <functional>

namespace npuc::validation {

// Calls work(0) to work(count - 1) on so many threads. If several fail, the failure of the first is thrown.
void for_each_index(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace npuc::validation
