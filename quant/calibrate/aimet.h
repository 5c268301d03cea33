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

std::vector<GivenEncoding> read_encodings(const std::string& path);

// Puts Q and DQ on each named tensor of a graph as imported. Gives the layers that the file keeps in float.
std::vector<LayerChoice> apply_encodings(Graph& graph, const std::vector<GivenEncoding>& encodings, bool is_cut,
                                         Report& report);

struct Dequantized {
  Graph graph;  // In float, with the weights that the integers stand for.
  std::string json;
};

// Takes a finished graph. Applying the JSON to the float graph gives it back.
Dequantized split_off_encodings(const Graph& graph, const std::string& version);

}  // namespace npuc::calibrate
