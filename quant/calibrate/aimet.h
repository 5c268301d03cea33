#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/report.h"
#include "quant/calibrate/plan.h"

// AIMET's encodings files, versions 0.6.1 to 2.1.0.
namespace npuc::calibrate {

// An entry as the file has it. Only the tensor can say whether it fits.
struct GivenEncoding {
  std::string name;
  int bits = kFloatBits;
  bool is_signed = false;
  std::vector<float> scale;         // With multipliers, one for each output channel.
  std::vector<int32_t> zero_point;  // With ONNX's sign; none if all are 0.
  std::vector<uint8_t> multiplier;  // LPBQ.
  std::optional<int64_t> axis;      // Versions before 2.0.0 have none.
  int64_t block_size = 0;
};

// `tensors` are those of the source model. A graph as imported lacks the ones that were folded or cut off.
std::vector<GivenEncoding> read_encodings(const std::string& path, const std::vector<std::string>& tensors);

// AIMET takes a product and the LeakyRelu or PRelu after it for one op, and gives no entry between them. This adds one
// that holds every value that the activation's own range can tell apart. It is for when there is no data to measure.
std::vector<GivenEncoding> with_derived_encodings(const Graph& graph, std::vector<GivenEncoding> encodings,
                                                  Report& report);

// Puts Q and DQ on each named tensor of a graph as imported. Gives the layers that the file keeps in float.
std::vector<LayerChoice> apply_encodings(Graph& graph, const std::vector<GivenEncoding>& encodings, bool is_cut,
                                         Report& report);

struct Dequantized {
  Graph graph;  // In float, with the weights that the integers stand for.
  std::string json;
};

// Splits a finished graph into a float graph and AIMET's JSON. Applying the JSON to the float graph restores it.
Dequantized split_off_encodings(const Graph& graph, const std::string& version);

}  // namespace npuc::calibrate
