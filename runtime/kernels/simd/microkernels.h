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
    // These take only floats, and may work in place.
    kHardSigmoid,
    kHardSwish,
    kSigmoid,
    kTanh,
    kGelu,
    kGeluTanh,
    kErf,
    kExp,
    kLog,
    kSqrt,
    kReciprocal,
    kAbs,
    kNeg,
    kScale,  // By alpha.
    kSilu,   // x * Sigmoid(x)
    kHalve,  // Rounds to half precision.
  };

  Kind kind = Kind::kConvert;
  Format input;
  Format output;
  float alpha = 0;
  float beta = 0;
};

// A shorter way to the stored result of a Combine of unsigned bytes, which is used only once it has given that result
// for all 65536 pairs. It rounds and saturates x * a + (y * b + c) of the stored values or, for a product, x * y * a +
// c of the centered ones.
struct Shortcut {
  bool is_found = false;
  float a = 0;
  float b = 0;
  float c = 0;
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
  Shortcut shortcut;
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

struct RowSoftmax {
  Format input;
  Format output;  // Integers if the input is.

  // Of bytes: the low halves of the bits of softmax_term(-i), for i from 0 to 255, and then the high halves.
  const uint16_t* terms = nullptr;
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

// Stages a line of pixels for a depthwise Gemm of integers. Each channel of an entry has four bytes: that channel of
// two or four pixels, the first in the highest place. Entry i starts at pixel `first + i * step`.
struct Interleaving {
  Staging staging;
  int32_t stored_zero = 0;  // Of the pixels outside the line.
  int64_t pixels = 0;       // In the line.
  int64_t first = 0;
  int64_t step = 1;      // Or 2.
  int64_t dilation = 1;  // Between the pixels of an entry. It or `step` is 1.
};

// What a Gemm does in a step, which takes four bytes of a row's data and four of each column's weights.
enum class Arithmetic : uint8_t {
  kFloat,
  kPairs,      // int16 x int16 into int32, which wraps; the final sum must fit.
  kWidePairs,  // The same, but the sums move to doubles before they can overflow.
  kQuads,      // Bytes x int8 into int32.
  // The same four, but each column reads its own four bytes of the data, and a run is one step.
  kDepthwiseFloat,
  kDepthwisePairs,
  kDepthwiseWidePairs,
  kDepthwiseQuads,
};
inline constexpr size_t kArithmeticCount = 8;

// How a panel holds the int16 weights of pairs. A vector of the narrow forms stands for two or four vectors of the
// whole form: each of its int16 holds a field of each, the first in the lowest bits.
enum class WeightStorage : uint8_t {
  kWhole,
  kBytes,
  kNibbles,  // In chunks of steps, each after a byte for every column, by which its weights are multiplied.
};

// The weights of this many steps fit in half of the first cache.
inline constexpr int32_t kLongestRun = 64;

// The rows whose sums a Gemm holds in memory at once. Every tile's height divides it.
inline constexpr int64_t kBatchRows = 24;

// Adjacent steps in a row's data.
struct Run {
  int32_t offset = 0;
  int32_t steps = 0;
  float flush = 0;  // Wide only: unless it is 0, the int32 sums times this then move to the doubles.
};

// A panel holds the weights of Microkernels::columns columns, step by step. Its head, which may lie elsewhere, holds
// their biases (float, int32 or, if wide, double) and then their multipliers. These are bytes for each column.
inline constexpr int64_t kHeadMultipliers = 8;
inline constexpr int64_t kHeadBytes = 16;

// Multiplies rows of data by panels that follow each other. It may read this far past the data that it needs, unless
// that is float and not depthwise, or every run is whole steps.
inline constexpr int64_t kGemmSlack = 128;

// What a Gemm does with its sums, in this order. The results are those of the ops that it stands for.
struct Epilogue {
  Format product;                // It clamps the sums, or requantizes them.
  bool has_plain_bytes = false;  // The product takes every unsigned byte, and no multiplier is above 1/2.
  Map activation;                // Of floats that are not clamped, unless it is kConvert.

  // Then it may add Gemm::addend, which has the same width, and clamp or quantize again.
  bool adds = false;
  bool addend_repeats = false;  // It has one row, which stands for all.
  Format addend;
  Format sum;
  Shortcut shortcut;
};

struct Gemm {
  const std::byte* data;
  const int64_t* data_offsets;  // In bytes, for each row.
  std::byte* output;
  const std::byte* addend;  // With the output's offsets.
  const int64_t* output_offsets;
  int64_t rows;
  int64_t columns;
  const Run* runs;
  int64_t run_count;
  const std::byte* heads;
  int64_t head_bytes;  // From one to the next.
  const std::byte* panels;
  int64_t panel_bytes;
  const Epilogue* epilogue;
  WeightStorage storage = WeightStorage::kWhole;
  int64_t chunk_steps = 0;             // Of kNibbles. It is even, and divides every run.
  const int32_t* row_terms = nullptr;  // Of kQuads: added to each row's sums, if there are any.
};

// Some tiles of a 3 x 3 convolution by Winograd's method, which runtime/kernels/simd/winograd.h explains. A tile has
// side x side results and (side + 2) x (side + 2) points, row by row.
struct WinogradTiles {
  int64_t side;                    // 2 or 4.
  int64_t count;                   // At most kBatchRows.
  int64_t channels;                // At least a vector of them, as they are staged.
  const std::byte* const* pixels;  // For each point of each tile.
  const int64_t* output_offsets;   // For each result of each tile. It is negative outside the image.
  Staging staging;
  std::byte* transformed;  // Scratch: for each point, a row of the Gemm's data for each tile.
  int64_t point_bytes;
  std::byte* products;  // Scratch: for each point, the sums of a batch and kWinogradPadding.

  // Input that a later task will read. It is fetched a little at a time, so that it arrives while this one multiplies.
  const std::byte* lookahead;
  int64_t lookahead_bytes;

  // Floats only. A tile that holds more than this, or whose pixels differ widely in size, is summed directly.
  float largest_safe;
  const float* weights;  // [3, 3, channels, outputs], from the Gemm's first column.
  int64_t outputs;
};

inline constexpr int64_t kWinogradPadding = 64;  // Keeps the points apart in the cache's sets.

// The points at which floats are interpolated, beside 0, their negatives and infinity. They round less than 1 and 2.
inline constexpr float kWinogradNear = 0.625F;
inline constexpr float kWinogradFar = 1.5F;

inline constexpr int kFewRows = 3;

// Up to kFewRows rows, times a matrix of 16-bit values that has not been packed.
struct FewRows {
  Source matrix;
  int32_t flip;  // Its values are taken as (stored ^ flip) - 32768.
  int64_t depth;
  const int16_t* planes;  // For each row, its centered values' high bytes and then their low ones.
  int64_t plane_length;   // It is even, with a zero after an odd depth.
  double biases[kFewRows];
};

// Makes the biases of a head, and the panel right after it, from the rows of a matrix that is known only at run time.
struct Packing {
  Format format;
  bool wide = false;
  bool two_planes = false;  // The high bytes of all rows, and then the low ones.
  int32_t data_offset = 0;  // Centered data less staged data. The bias is this times the column's packed sum.
};

// One arithmetic on one instruction set.
struct GemmKernel {
  void (*multiply)(const Gemm&) = nullptr;
  void (*pack)(const Packing&, Source, Extent, std::byte* panel) = nullptr;  // Null if it is depthwise.

  // Of kFloat and kPairs. Of the Gemm, it takes the data's offsets, the runs and the panels to be those of one point.
  void (*winograd)(const Gemm&, const WinogradTiles&) = nullptr;

  // Of kWidePairs. Of the Gemm, it takes the output and the heads' multipliers.
  void (*few_rows)(const Gemm&, const FewRows&) = nullptr;

  int64_t rows = 0;  // Of its tile.
  int64_t panels = 0;
  int64_t step_cost = 1;   // In vector instructions.
  int32_t byte_shift = 0;  // Of quads: 128 if their data is signed.
};

// By Arithmetic. A row is empty where the instructions are lacking.
using GemmTable = std::array<GemmKernel, kArithmeticCount>;

struct Microkernels {
  const char* name;
  int64_t columns;

  GemmTable gemms;
  void (*stage)(const Staging&, Source, Target, Extent);
  void (*interleave)(const Interleaving&, Source, Target, Extent);  // The extent is in entries and channels.

  // Of staged bytes: terms[row] = factor x the row's sum of (byte + shift).
  void (*sum_rows)(Source, Extent, int32_t shift, int32_t factor, int32_t* terms);

  bool (*are_finite)(const float* values, int64_t count);

  void (*map)(const Map&, Source, Target, Extent);
  void (*combine)(const Combine&, Source a, Source b, Target, Extent);
  void (*lookup)(const Lookup&, const std::byte* indices, std::byte* values, int64_t count);

  void (*copy)(Source, Target, Extent);  // Of bytes.

  // The extent is the source's. An element has 1, 2 or 4 bytes.
  void (*transpose)(int64_t element_bytes, Source, Target, Extent);
  void (*fold_windows)(const WindowFold&, Source, Target, Extent);

  // `line` has room for a row of floats and twice `columns` more.
  void (*softmax)(const RowSoftmax&, Source, Target, Extent, float* line);
  void (*normalize)(const RowNorm&, Source, Target, Extent, float* line);
};

// The same set under another name, with those Gemms that are not empty in place of its own.
Microkernels with_gemms(Microkernels base, const char* name, const GemmTable& gemms);

extern const Microkernels kPortableMicrokernels;
#if defined(__x86_64__)
extern const Microkernels kAvx2Microkernels;
extern const Microkernels kAvx512Microkernels;
extern const GemmTable kAvxVnniGemms;  // VNNI changes only the integer products.
extern const GemmTable kAvx512VnniGemms;
#elif defined(__aarch64__)
extern const Microkernels kNeonMicrokernels;
extern const GemmTable kNeonDotGemms;
#endif

}  // namespace npuc::kernels
