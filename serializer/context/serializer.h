#pragma once

#include <cstdint>

#include "core/ir/program.h"
#include "core/support/atomic_file.h"
#include "core/support/buffer.h"

// The context binary, as docs/format.md describes it.
namespace npuc {

inline constexpr uint32_t kFormatVersion = 2;

// Equal programs give equal bytes. The caller commits the file.
void write_context(const Program& program, AtomicFile& file);
Buffer serialize(const Program& program);

// Checks every byte, and every node as Graph::add_node does. The constants stay in the buffer. A message speaks of
// the file as "it", for the caller to put the path in front.
Program read_context(Buffer file);

// Serializes graphs of any stage, with their CPU pins, in the same container. The bytes are for this version of npuc
// alone, and are never written to a file.
Buffer serialize_graphs(std::span<const Graph> graphs);
std::vector<Graph> read_graphs(Buffer bytes);

// The format version of a file that read_context() has accepted.
uint32_t format_version_of(const Buffer& file);

// The bytes of constants that the binary holds: equal ones count once, and padding does not count.
int64_t constant_bytes(const Program& program);

}  // namespace npuc
