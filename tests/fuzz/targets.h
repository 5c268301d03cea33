#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string_view>

namespace npuc::fuzz {

using Bytes = std::span<const std::byte>;

// A broken promise that is no crash.
struct Finding : std::logic_error {
  using std::logic_error::logic_error;
};

// Gives the bytes to the reader of that name: "model", "context", "tensor", "list" or "encodings". They may be refused
// with an Error. Any exception that comes out of here is a fault.
void exercise(std::string_view target, Bytes input);

}  // namespace npuc::fuzz
