#include "serializer/device/estimator.h"

#include <algorithm>
#include <array>

#include "core/rewrite/subgraph.h"
#include "core/support/spelling.h"
#include "serializer/device/device_file.h"
#include "serializer/onnx/block_products.h"
#include "serializer/onnx/export.h"

namespace npuc {
namespace {

Target estimated_soc(const Target& target) {
  constexpr std::array kSocsWithEstimate = {52, 72, 77};
  constexpr int kUsualVtcmMb = 8;
  if (std::ranges::count(kSocsWithEstimate, target.soc_model) > 0) return target;
  Target soc = find_target(target.arch > 75 ? "SA8797" : "QCS9100");
  soc.vtcm_mb = target.vtcm_mb > 0 ? target.vtcm_mb : kUsualVtcmMb;
  return soc;
}

}  // namespace

Estimator::Estimator(const Target& target, int64_t max_memory) : soc_(estimated_soc(target)), max_memory_(max_memory) {}

OnnxRuntime& Estimator::runtime() {
  if (!runtime_ || !runtime_->is_usable())
    runtime_ = std::make_unique<OnnxRuntime>(OnnxRuntime::Provider::kQualcomm, max_memory_);
  return *runtime_;
}

CycleEstimate Estimator::of_graphs(std::span<const Graph> shipped, int finalization_mode) {
  CycleEstimate sum;
  bool uses_npu = false;
  for (const Graph& graph : shipped) {
    for (const Partition& partition : device_partitions(graph)) {
      if (partition.device != Device::kNpu) continue;
      uses_npu = true;
      std::vector<NodeId> nodes;
      for (const PlacedNode& node : partition.nodes) nodes.push_back(node.id);
      const Graph part = extract(graph, nodes).graph;
      const std::string path = scratch_folder() + "/part.onnx";
      OutputFiles scratch({});
      export_onnx(part, scratch, path);
      scratch.commit();
      const CycleEstimate found = of_file(path, part, finalization_mode);
      sum.cycles += found.cycles;
      sum.spilled_bytes += found.spilled_bytes;
      sum.uncosted_ops += found.uncosted_ops;
    }
  }
  require(uses_npu, "no op of the model runs on the NPU, so there is nothing to estimate; {} says why",
          spelled::command("check"));
  return sum;
}

CycleEstimate Estimator::of_file(const std::string& path, const Graph& like, int finalization_mode) {
  const std::optional<CycleEstimate> found =
      runtime().estimate(path, {soc_, finalization_mode, wants_integer_blocks(like)}, seconds_to_compile(like));
  if (!found) throw WorkerFailure(WorkerFailure::Kind::kRefused, "gave no estimate for it");
  return *found;
}

std::string format_cycles(int64_t cycles) { return fmt::format("{:.3f} M cycles", static_cast<double>(cycles) / 1e6); }

}  // namespace npuc
