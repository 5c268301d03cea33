#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The inner loops, as a table of functions for each instruction set. The other headers of this folder write them once,
// over vectors of any length; a folder for each instruction set supplies the vectors and a few primitives.
//
// Only plain data crosses this interface. A shared inline function that was compiled for one instruction set could be
// the copy that the linker keeps for all of them.
namespace npuc::kernels {

enum class Width : uint8_t { kFloat, kByte, kShort };

// How elements stand for real numbers. For integers, real = ((stored ^ flip) - zero) * scale, with `stored` unsigned.
struct Format {
  Width width = Width::kFloat;
  int32_t flip = 0;  // The sign bit, if the type has one.
  int32_t zero = 0;
  float scale = 1;
  float least = 0;  // What a result is clamped to, in steps from `zero`. Of floats, only a Gemm clamps.
  float most = 0;

  bool operator==(const Format&) const = default;
};

// A scale is less than this, and so is its reciprocal.
inline constexpr float kScaleLimit = 0x1p60F;

// Rows of adjacent elements. Strides are in bytes.
struct Source {
  const std::byte* data;
  int64_t stride;
};

struct Target {
  std::byte* data;
  int64_t stride;
};

struct Extent {
  int64_t rows;
  int64_t length;
};

// A function of one operand.
struct Map {
  enum class Kind : uint8_t {
    kConvert,
    kClamp,  // From alpha to beta.
    kLeakyRelu,
    // These take only floats.
    kHardSigmoid,
    kHardSwish,
    kSigmoid,
    kTanh,
    kGelu,
    kGeluTanh,
    kErf,
    kExp,
    kHalve,  // Rounds to half precision. It alone may work in place.
  };

  Kind kind = Kind::kConvert;
  Format input;
  Format output;
  float alpha = 0;
  float beta = 0;
};

// A function of two.
struct Combine {
  enum class Kind : uint8_t { kAdd, kSub, kMul, kDiv, kMax, kMin, kPrelu };

  Kind kind = Kind::kAdd;
  Format a;
  Format b;
  Format output;
  bool a_repeats = false;  // Its rows have one element, which stands for all.
  bool b_repeats = false;
};

inline constexpr int64_t kTableSlack = 4;

struct Lookup {
  const std::byte* table;  // With room to read kTableSlack past its end.
  int64_t index_bytes;
  int64_t value_bytes;
};

// The maximum or the scaled sum of a window of rows, for each of the extent's rows.
struct WindowFold {
  bool maximum = false;
  Format input;
  Format output;              // Of the same width.
  bool keeps_values = false;  // It is a maximum of integers, and the two formats are the same.
  float multiplier = 1;
  std::array<int64_t, 3> counts;  // None is 0.
  std::array<int64_t, 3> strides;
};

struct RowNorm {
  Format input;
  Format output;  // Integers if the input is.
  bool centers = true;
  float epsilon = 0;
  const float* gamma = nullptr;
  const float* beta = nullptr;
};

// How data is rewritten for a Gemm: (stored ^ flip) - shift, in elements of the same or twice the size.
struct Staging {
  int64_t from_bytes = 4;
  int64_t to_bytes = 4;
  int32_t flip = 0;
  int32_t shift = 0;
};

// What a Gemm does in a step, which takes four bytes of a row's data and four of each column's weights.
enum class Arithmetic : uint8_t {
  kFloat,
  kPairs,      // int16 x int16 into int32, which wraps; the final sum must fit.
  kWidePairs,  // The same, but the sums move to doubles before they can overflow.
  kQuads,      // uint8 x int8 into int32.
  // Each column reads its own element of the data. A run is one tap of floats, or two of int16.
  kDepthwiseFloat,
  kDepthwisePairs,
  kDepthwiseWidePairs,
};
inline constexpr size_t kArithmeticCount = 7;

// The weights of this many steps fit in half of the first cache.
inline constexpr int32_t kLongestRun = 64;

// Adjacent steps in a row's data.
struct Run {
  int32_t offset = 0;
  int32_t steps = 0;
  int32_t second_offset = 0;  // Depthwise pairs only.
  float flush = 0;            // Wide only: unless it is 0, the int32 sums times this then move to the doubles.
};

// A panel holds the weights of Microkernels::columns columns, step by step. Its head, which may lie elsewhere, holds
// their biases (float, int32 or, if wide, double) and then their multipliers. These are bytes for each column.
inline constexpr int64_t kHeadMultipliers = 8;
inline constexpr int64_t kHeadBytes = 16;

// Multiplies rows of data by panels that follow each other. It may read this far past the data that it needs, unless
// that is float and not depthwise, or every run is whole steps.
inline constexpr int64_t kGemmSlack = 128;

struct Gemm {
  const std::byte* data;
  const int64_t* data_offsets;  // In bytes, for each row.
  std::byte* output;
  const int64_t* output_offsets;
  int64_t rows;
  int64_t columns;
  const Run* runs;
  int64_t run_count;
  const std::byte* heads;
  int64_t head_bytes;  // From one to the next.
  const std::byte* panels;
  int64_t panel_bytes;
  Format format;
};

// By Arithmetic. Null where the instructions are lacking.
using GemmTable = std::array<void (*)(const Gemm&), kArithmeticCount>;

// Makes the biases of a head, and the panel right after it, from the rows of a matrix that is known only at run time.
struct Packing {
  Format format;
  bool wide = false;
  bool two_planes = false;  // The high bytes of all rows, and then the low ones.
  int32_t data_offset = 0;  // Centered data less staged data. The bias is this times the column's sum.
};

struct Microkernels {
  const char* name;
  int64_t rows;  // Of a Gemm's tile.
  int64_t columns;

  GemmTable gemm;
  void (*stage)(const Staging&, Source, Target, Extent);
  void (*pack)(const Packing&, Source, Extent, std::byte* panel);

  void (*map)(const Map&, Source, Target, Extent);
  void (*combine)(const Combine&, Source a, Source b, Target, Extent);
  void (*lookup)(const Lookup&, const std::byte* indices, std::byte* values, int64_t count);

  void (*copy)(Source, Target, Extent);  // Of bytes.

  // The extent is the source's. An element has 1, 2 or 4 bytes.
  void (*transpose)(int64_t element_bytes, Source, Target, Extent);
  void (*fold_windows)(const WindowFold&, Source, Target, Extent);

  // `line` has room for a row of floats and twice `columns` more.
  void (*softmax)(const Format& input, const Format& output, Source, Target, Extent, float* line);
  void (*normalize)(const RowNorm&, Source, Target, Extent, float* line);
};

// The same set under another name, with those Gemms that are not null in place of its own.
Microkernels with_gemms(Microkernels base, const char* name, const GemmTable& gemms);

extern const Microkernels kPortableMicrokernels;
#if defined(__x86_64__)
extern const Microkernels kAvx2Microkernels;
extern const Microkernels kAvx512Microkernels;
extern const GemmTable kAvx512VnniGemms;  // VNNI changes only the integer products.
#endif

}  // namespace npuc::kernels
