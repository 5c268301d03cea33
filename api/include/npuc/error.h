#pragma once

#include <stdexcept>

namespace npuc {

/// Every failure of the library. The message is for people, and names the node or file and the cause.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request itself is wrong, whatever the model or the data: an unknown target, say.
class __attribute__((visibility("default"))) UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace npuc
