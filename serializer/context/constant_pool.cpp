#include "serializer/context/constant_pool.h"

#include <xxhash.h>

#include "core/support/checked.h"
#include "serializer/context/container.h"
#include "serializer/context/nibbles.h"
#include "serializer/context/serializer.h"

namespace npuc {

uint64_t serializer::ConstantPool::add(const Buffer& bytes) {
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  const auto [first, last] = pieces_by_hash_.equal_range(hash);
  for (auto known = first; known != last; ++known) {
    if (pieces_[known->second] == bytes) return offsets_[known->second];
  }
  pieces_by_hash_.emplace(hash, pieces_.size());
  pieces_.push_back(bytes);
  offsets_.push_back(end_);
  end_ += round_up(std::ssize(bytes), kAlignment);
  return offsets_.back();
}

int64_t constant_bytes(const Program& program) {
  serializer::ConstantPool pool;
  for (const auto& [lowered, shipped] : program.entries) {
    for (size_t index = 0; index < lowered.graph.value_count(); ++index) {
      if (const Tensor* constant = lowered.graph.constant(static_cast<ValueId>(index)))
        pool.add(serializer::stored_bytes(*constant));
    }
  }
  int64_t total = 0;
  for (const Buffer& piece : pool.pieces()) total += std::ssize(piece);
  return total;
}

}  // namespace npuc
