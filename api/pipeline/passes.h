#pragma once

#include <string>
#include <vector>

#include "core/rewrite/pass.h"
#include "delegate/target/target.h"

// The one list of passes, in stages. Each command runs a stretch of them, in this order.
namespace npuc {

namespace calibrate {
struct Preparation;
}

// What tuning may choose in place of the speed passes' own rules.
struct SpeedChoices {
  int64_t rows = 0;  // How many rows time is folded into. With 0, each stack gets the number that suits it.
  bool splits_all_heads = false;
};

struct PassOptions {
  Target target;
  std::vector<std::string> channels_last;  // Globs over the inputs and outputs.
  bool int32_io = false;
  bool quantize_io = false;
  bool keep_io_copies = false;
  bool encodes_biases = false;  // Float biases are the quantizer's own, so giving them int32 is no repair to report.
  SpeedChoices speed;
};

class Passes {
 public:
  Passes(PassOptions options, PassRunner& runner) : options_(std::move(options)), runner_(runner) {}

  // Gives the inputs and outputs the layouts and types that were asked for.
  void adapt_edges(Graph& graph);

  // Takes a graph as imported. Leaves one with the same meaning, still channels first, with Q/DQ in its types and its
  // ops in the forms that HTP has, as far as exact rewrites can bring them.
  void canonicalize(Graph& graph);

  // What only the quantizer does, to a float graph.
  void prepare_for_calibration(Graph& graph, const calibrate::Preparation& preparation);

  // Afterwards an op's real tensors are all encoded or all float, and each quantized bias is int32 at input scale x
  // weight scale.
  void legalize_encodings(Graph& graph);

  // Leaves no form that Qualcomm's compiler is known to take and get wrong.
  void work_around(Graph& graph);

  // Pins to the CPU what the NPU cannot run. No later stage moves a node between the two.
  void place(Graph& graph);

  // For what ships: the same bits in fewer of the NPU's cycles.
  void speed_up(Graph& graph);

  // For the host: the same bits, channels last, with int32 for int64.
  void lay_out(Graph& graph);

 private:
  PassOptions options_;
  PassRunner& runner_;
};

// Every pass of the list, once.
std::vector<Pass> all_passes();

// The names of the passes that only change how fast the shipped graph is.
std::vector<std::string> speed_passes();

}  // namespace npuc
