#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "core/ir/op.h"

namespace npuc {

template <class Function>
class OpTable;

// A function for each op, for the folders that must decide something about all of them: kernels, the exporter.
// A test holds each table against all_ops().
template <class Result, class... Args>
class OpTable<Result(Args...)> {
 public:
  template <OpStruct T>
  void add(Result (*function)(const T&, Args...)) {
    functions_[T::kName] = [function](const Op& op, Args... args) { return function(op.get<T>(), args...); };
  }

  bool contains(const Op& op) const { return functions_.contains(op.name()); }

  Result operator()(const Op& op, Args... args) const {
    const auto found = functions_.find(op.name());
    if (found == functions_.end()) fail("internal error: nothing handles {}", op.name());
    return found->second(op, args...);
  }

 private:
  std::map<std::string_view, std::function<Result(const Op&, Args...)>> functions_;
};

}  // namespace npuc
