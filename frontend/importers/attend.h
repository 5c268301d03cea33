#pragma once

#include "frontend/builder.h"

// The parts that ONNX's Attention and ONNX Runtime's attention ops share.
namespace npuc::frontend {

// [batch, length, heads x size] as [batch, length, heads, size].
ValueId separate_heads(Builder& b, ValueId x, int64_t heads);
// The same as [batch, heads, length, size]. A tensor of rank 4 is taken to be so already.
ValueId heads_first(Builder& b, ValueId x, int64_t heads);
// Undoes heads_first().
ValueId join_heads(Builder& b, ValueId x);

// Which keys each query sees, and how it weighs them. Every tensor broadcasts to [batch, heads, queries, keys].
struct Attention {
  std::optional<float> scale;  // 1 / sqrt(size) by default.
  float cap = 0;
  Values conditions;            // A key is visible where all of these are true.
  Values addends;               // Added to the scores.
  std::optional<ValueId> sink;  // An attention sink: the score of one more key, whose value is zero.
  bool may_hide_rows = false;   // A query that sees nothing gives zeros.

  // Query i stands at position offset + i, and sees so many keys before and after it. -1 is no limit.
  void add_window(Builder& b, ValueId offset, int64_t queries, int64_t keys, int64_t before, int64_t after);
};

struct Attended {
  ValueId result;
  Values stages;  // The scores, then capped, then masked; and the weights.
};

// The operands are [batch, heads, length, size]. Consecutive query heads may share a head of keys and values.
Attended attend(Builder& b, ValueId queries, ValueId keys, ValueId values, Attention how);

// Rotary embedding (RoPE): rotates pairs of the last axis of a rank-4 tensor by the angles. Elements past the pairs are
// unchanged.
ValueId rotate(Builder& b, ValueId x, ValueId cosines, ValueId sines, bool interleaved);

}  // namespace npuc::frontend
