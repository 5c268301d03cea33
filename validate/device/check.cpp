#include "validate/device/check.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/support/spelling.h"
#include "core/support/text.h"
#include "validate/device/coverage.h"
#include "validate/device/mends.h"

namespace npuc::device {
namespace {

using enum Verdict::Kind;

constexpr int kMostRounds = 12;
constexpr double kSecondsForMoreSamples = 6;
constexpr size_t kMostMendedSingly = 6;

Sources sources_of(const Graph& graph, std::span<const NodeId> nodes) {
  Sources sources;
  std::set<std::string> seen;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    const std::string name = node.sources.empty() ? std::string(node.op.label()) : node.sources[0];
    if (seen.insert(name).second) sources.push_back(name);
  }
  return sources;
}

// "Tanh 'gate', Mul 'product'"
std::string describe(const Graph& graph, const Stretch& nodes) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> names;
  for (const NodeId id : std::span(nodes).first(std::min(kMostNamed, nodes.size())))
    names.push_back(describe(graph.node(id)));
  return join(names) + (nodes.size() > kMostNamed ? fmt::format(" and {} more", nodes.size() - kMostNamed) : "");
}

int64_t pinned_count(const Graph& graph) {
  return std::ranges::count_if(graph.sorted_nodes(), [&](NodeId id) { return !graph.node(id).cpu_reason.empty(); });
}

// The sets of nodes to try a mend on: each node alone, the quickest to simulate first, and then all together.
std::vector<Stretch> choices_in(const Graph& stretch) {
  Stretch nodes = stretch.sorted_nodes();
  std::vector<Stretch> choices;
  if (nodes.size() > 1 && nodes.size() <= kMostMendedSingly) {
    for (const NodeId id : nodes) choices.push_back({id});
    std::ranges::stable_sort(choices, {}, [&](const Stretch& one) { return seconds_to_simulate(stretch, one); });
  }
  choices.push_back(std::move(nodes));
  return choices;
}

class Checker {
 public:
  Checker(Graph plain, std::vector<Tensors> samples, const CheckOptions& options)
      : options_(options),
        samples_(std::move(samples)),
        simulator_(options.settings, options.max_memory, options.on_wait),
        speed_(options.speed_up),
        result_{std::move(plain)} {
    result_.graph = speed_.speed_up(result_.plain);
    const double each = seconds_to_simulate(result_.graph, result_.graph.sorted_nodes());
    while (samples_.size() > 1 && each * static_cast<double>(samples_.size()) > kSecondsForMoreSamples)
      samples_.pop_back();
    result_.samples = std::ssize(samples_);
  }

  CheckedFile run() && {
    for (int round = 1;; ++round) {
      Tracer tracer(result_.graph, samples_, simulator_, options_.seconds);
      const std::vector<Fault> faults = find_faults(tracer);
      if (faults.empty()) break;

      // Mends go into the plain graph (before the speed passes), since the host's graph is made from it too.
      Graph mended = result_.plain;
      const size_t known_mends = result_.mends.size();
      for (const Fault& fault : faults) {
        const Trial trial = tracer.trial_of(fault.nodes);
        if (options_.on_fault) options_.on_fault(trial);
        if (round == kMostRounds) refuse(fault, fmt::format("{} rounds of mending have not ended that", round));
        const Sources sources = sources_of(result_.graph, fault.nodes);
        if (const std::optional<Stretch> twins = in_plain_graph(result_.graph, fault.nodes, result_.plain)) {
          mend(fault, trial, tracer, mended, *twins);
          speed_.note_mend(sources);
        } else {
          speed_.leave_out(sources, fault.symptom);
        }
      }
      if (result_.mends.size() > known_mends) result_.plain = options_.legalize(std::move(mended));
      if (count_contexts(result_.plain) == 0)
        refuse(faults.back(), "only the CPU mends that, which leaves nothing for the NPU");
      result_.graph = speed_.speed_up(result_.plain);
    }
    unfuse_if_it_matters();
    std::ranges::copy(speed_.remarks(), std::back_inserter(result_.mends));
    return std::move(result_);
  }

 private:
  [[noreturn]] void refuse(const Fault& fault, const std::string& why) const {
    fail("no device file was written, since it would be wrong for {}. At {}, {}; and {}", options_.settings.target.name,
         describe(result_.graph, fault.nodes), fault.symptom, why);
  }

  // Fences the activations that HTP fuses coarsely, if the file's SQNR is poor and the fences clearly raise it. Such
  // fusion is no fault, and preventing it can double the cycles.
  void unfuse_if_it_matters() {
    constexpr double kSpoiledDb = 30;
    constexpr double kLeastGainDb = 6;
    if (!result_.sqnr_db || *result_.sqnr_db >= kSpoiledDb) return;
    Graph plain = result_.plain;
    Stretch fused = plain.sorted_nodes();
    std::erase_if(fused, [&](NodeId id) { return !is_coarse_when_fused(plain, plain.node(id)); });
    if (!fence_mend().apply(plain, fused, "")) return;
    plain = options_.legalize(std::move(plain));
    Graph graph = speed_.speed_up(plain);
    const Verdict verdict = simulator_.judge(graph, graph, samples_, options_.seconds);
    if (verdict.kind > kDoubtful || verdict.sqnr_db < *result_.sqnr_db + kLeastGainDb) return;

    result_.mends.push_back(
        {Remark::Kind::kMend, std::string(fence_mend().name), sources_of(result_.plain, fused),
         fmt::format("the simulator is at {:.1f} dB to the host; so now {}", *result_.sqnr_db, fence_mend().deed)});
    result_.sqnr_db = verdict.sqnr_db;
    result_.file = simulator_.compile(graph);
    result_.plain = std::move(plain);
    result_.graph = std::move(graph);
  }

  std::vector<Fault> find_faults(Tracer& tracer) {
    const Graph& graph = result_.graph;
    result_.sqnr_db.reset();
    result_.repeated_ops = 0;
    try {
      result_.file = simulator_.compile(graph);
    } catch (const CompileFailure& failure) {  // A compile failure is traced without simulating.
      Tracer compiling(graph, {}, simulator_, options_.seconds);
      compiling.trace(failure.nodes(), verdict_on(failure), Tracer::Origin::kFile);
      return compiling.faults();
    }
    if (samples_.empty()) return {};

    const double deadline = simulator_.seconds_spent() + options_.seconds;
    const Stretch all = graph.sorted_nodes();
    Verdict whole{kUnchecked};
    if (seconds_to_simulate(graph, all) < options_.seconds)
      whole = simulator_.judge(graph, graph, samples_, options_.seconds * 3 / 4, &result_.file);
    Stretch unchecked;
    if (whole.kind == kUnchecked) {
      unchecked = check_in_pieces(tracer, deadline);
    } else {
      result_.sqnr_db = whole.sqnr_db;
      tracer.trace(all, whole, Tracer::Origin::kFile);
    }
    unchecked.insert(unchecked.end(), tracer.unchecked().begin(), tracer.unchecked().end());
    result_.unchecked = sources_of(graph, unchecked);
    return tracer.faults();
  }

  // Gives the nodes that there was no time to simulate. A repeat of a simulated node is not among them, if every novel
  // piece was checked.
  Stretch check_in_pieces(Tracer& tracer, double deadline) {
    constexpr double kPieces = 10;
    const Coverage coverage = plan_coverage(result_.graph, options_.seconds / kPieces);
    const auto check = [&](const Coverage::Piece& piece) {
      if (simulator_.seconds_spent() + seconds_to_simulate(result_.graph, piece.nodes) > deadline) return false;
      tracer.trace(piece.nodes, tracer.judge(piece.nodes), Tracer::Origin::kCut);
      return true;
    };
    Stretch left;
    for (const Coverage::Piece& piece : coverage.novel) {
      if (!check(piece)) left.insert(left.end(), piece.own.begin(), piece.own.end());
    }
    const bool has_seen_all = left.empty() && tracer.unchecked().empty();
    for (const Coverage::Piece& piece : coverage.repeats) {
      if (check(piece)) continue;
      if (has_seen_all) result_.repeated_ops += std::ssize(piece.own);
      if (!has_seen_all) left.insert(left.end(), piece.own.begin(), piece.own.end());
    }
    return left;
  }

  void mend(const Fault& fault, const Trial& trial, Tracer& tracer, Graph& mended, const Stretch& twins) {
    // A mend that held for the stretch alone, but not in the whole graph, is not tried again.
    size_t& next = next_mend_[sources_of(result_.graph, fault.nodes)];
    for (size_t index = std::min(next, all_mends().size() - 1); index < all_mends().size(); ++index) {
      const Mend& mend = all_mends()[index];
      if (mend.is_cpu() && !options_.allows_cpu)
        refuse(fault, fmt::format("only the CPU mends that, which {} does not allow", spelled::on("strict")));
      for (const Stretch& choice : choices_in(trial.graph)) {
        if (!is_confirmed(mend, choice, trial, tracer)) continue;
        Stretch chosen;
        Stretch chosen_twins;
        for (const NodeId id : choice) {
          chosen.push_back(fault.nodes[index_of(id)]);
          chosen_twins.push_back(twins[index_of(id)]);
        }
        mend.apply(mended, chosen_twins, fault.symptom);
        report(fault, mend, chosen);
        next = index + 1;
        return;
      }
    }
    refuse(fault, "no mend was confirmed");
  }

  bool is_confirmed(const Mend& mend, const Stretch& choice, const Trial& trial, Tracer& tracer) const {
    Graph changed = trial.graph;
    if (!mend.apply(changed, choice, "")) return false;
    changed = options_.legalize(std::move(changed));
    if (!mend.is_cpu() && !mend.is_for_cpu_nodes && pinned_count(changed) > pinned_count(trial.graph)) return false;
    const Verdict::Kind kind = tracer.judge(changed, trial).kind;
    return kind == kRight || kind == kDoubtful || (kind == kUnchecked && mend.is_cpu());
  }

  void report(const Fault& fault, const Mend& mend, const Stretch& chosen) {
    const Graph& graph = result_.graph;
    const std::string which = chosen == fault.nodes ? "" : fmt::format(", for {}", describe(graph, chosen));
    result_.mends.push_back({Remark::Kind::kMend, std::string(mend.name), sources_of(graph, fault.nodes),
                             fmt::format("{}; so now {}{}", fault.symptom, mend.deed, which)});
    if (!mend.is_cpu()) return;
    for (const NodeId id : chosen) {
      const Node& node = graph.node(id);
      result_.mends.push_back({Remark::Kind::kFallback, "device-check", node.sources,
                               fmt::format("{} runs on the CPU: on the NPU, {}", node.op.label(), fault.symptom)});
    }
  }

  const CheckOptions& options_;
  std::vector<Tensors> samples_;
  Simulator simulator_;
  SpeedFallback speed_;
  CheckedFile result_;
  std::map<Sources, size_t> next_mend_;
};

}  // namespace

CheckedFile check_and_mend(Graph plain, std::vector<Tensors> samples, const CheckOptions& options) {
  return Checker(std::move(plain), std::move(samples), options).run();
}

}  // namespace npuc::device
