#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/support/buffer.h"

// The outer layer of a context binary: header, description, constants. It knows nothing of graphs.
namespace npuc::serializer {

inline constexpr size_t kAlignment = 64;

using Sink = std::function<void(std::span<const std::byte>)>;

// The pieces are laid end to end, each starting on a multiple of kAlignment.
void write_container(uint32_t version, std::span<const std::byte> description, std::span<const Buffer> constants,
                     const Sink& sink);

struct Container {
  uint32_t version;
  Buffer description;
  Buffer constants;
};

// Checks the file. An error says whether it is no context binary, truncated, damaged, or of a newer format.
Container open_container(Buffer file);

}  // namespace npuc::serializer
