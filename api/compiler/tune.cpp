#include "api/compiler/tune.h"

#include <algorithm>
#include <optional>
#include <set>

#include "core/ir/printer.h"
#include "core/support/text.h"
#include "serializer/device/estimator.h"

namespace npuc {
namespace {

constexpr double kLeastGain = 1.02;  // The estimate is no finer than that.

class Tuner {
 public:
  Tuner(std::span<const Graph> plain, PipelineOptions options)
      : plain_(plain), options_(std::move(options)), estimator_(options_.target, options_.max_memory) {
    options_.verify = false;
    options_.dump_folder.clear();
  }

  Tuning run(Report& report) {
    attempt([](Tuning& /*unused*/) {});
    const std::optional<CycleEstimate> untuned = least_;
    try_modes();
    for (const int64_t rows : {8, 16, 32, 64, 128}) attempt([&](Tuning& tuning) { tuning.choices.rows = rows; });
    attempt([](Tuning& tuning) { tuning.choices.splits_all_heads = true; });
    for (const std::string& pass : speed_passes()) attempt([&](Tuning& tuning) { tuning.left_out.push_back(pass); });
    try_modes();
    if (!least_) fail("there is nothing to tune: Qualcomm's compiler {}", first_failure_);

    report.push_back({Remark::Kind::kRewrite,
                      "tune",
                      {},
                      fmt::format("the best of {} on {} has {}: {}, against {} untuned",
                                  count_of(std::ssize(tried_), "variant"), estimator_.soc().name, described(),
                                  format_cycles(least_->cycles), untuned ? format_cycles(untuned->cycles) : "none")});
    return best_;
  }

 private:
  void try_modes() {
    for (const int mode : {0, 1, 2, 3}) attempt([&](Tuning& tuning) { tuning.finalization_mode = mode; });
  }

  template <class Change>
  void attempt(Change change) {
    Tuning tuning = best_;
    change(tuning);
    Pipeline pipeline(options_);
    tuning.apply(pipeline.options());
    std::vector<Graph> graphs;
    std::string text = std::to_string(tuning.finalization_mode);
    for (const Graph& graph : plain_) {
      Report ignored;
      text += to_string(graphs.emplace_back(pipeline.speed_up(graph, ignored)));
    }
    if (!tried_.insert(std::hash<std::string>()(text)).second) return;
    try {
      const CycleEstimate found = estimator_.of_graphs(graphs, tuning.finalization_mode);
      if (least_ && !is_better(found, *least_)) return;
      least_ = found;
      best_ = std::move(tuning);
    } catch (const WorkerFailure& failure) {
      if (first_failure_.empty()) first_failure_ = failure.what();
    }
  }

  // The estimate leaves some ops out, so a variant with more of those only looks faster.
  static bool is_better(const CycleEstimate& found, const CycleEstimate& known) {
    return found.uncosted_ops <= known.uncosted_ops &&
           kLeastGain * static_cast<double>(found.cycles) < static_cast<double>(known.cycles);
  }

  std::string described() const {
    std::vector<std::string> parts = {fmt::format("finalization mode {}", best_.finalization_mode)};
    if (best_.choices.rows > 0) parts.push_back(fmt::format("{} rows", best_.choices.rows));
    if (best_.choices.splits_all_heads) parts.emplace_back("single heads");
    for (const std::string& pass : best_.left_out) parts.push_back("no " + pass);
    return join(parts);
  }

  std::span<const Graph> plain_;
  PipelineOptions options_;
  Estimator estimator_;
  Tuning best_;
  std::optional<CycleEstimate> least_;
  std::set<size_t> tried_;
  std::string first_failure_;
};

}  // namespace

void Tuning::apply(PipelineOptions& options) const {
  options.disabled_passes.insert(options.disabled_passes.end(), left_out.begin(), left_out.end());
  options.speed = choices;
}

Tuning tune(std::span<const Graph> plain, const PipelineOptions& options, Report& report) {
  return Tuner(plain, options).run(report);
}

}  // namespace npuc
