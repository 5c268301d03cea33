// Folds time into rows: a stack (a connected group of 1-D layers) on [N, C, 1, T] works on [N, C, rows, T / rows]
// instead. HTP computes on tiles of 8 rows, and shares out its work by rows, so at a height of 1 most of it is idle.
//
//   row 0   .. 0 0 |  0  1  2  3 |  4  5 ..      Before each kernel, a row takes the overlap from its neighbours,
//   row 1   .. 2 3 |  4  5  6  7 |  8  9 ..      and the padding where it has none. So every result sums the same
//   row 2   .. 6 7 |  8  9 10  0 |  0  0 ..      products as before, at the seams and the ends too.
//
// The "pitch" is the length of a row, and scales with each stride or upsampling. Where the length does not divide, the
// last row ends in "junk": meaningless values, which are replaced by padding wherever a kernel would read them.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/ir/ops/movement.h"
#include "core/ir/ops/normalization.h"
#include "core/ir/ops/pool.h"
#include "core/ir/ops/reduction.h"
#include "core/ir/ops/sampling.h"
#include "core/ir/ops/weighted.h"
#include "core/support/interruption.h"
#include "core/support/text.h"
#include "delegate/speed/rows/folding.h"
#include "delegate/speed/rows/signal.h"
#include "delegate/speed/rows/stack.h"
#include "delegate/speed/rows/windows.h"
#include "delegate/speed/speed.h"

namespace npuc::speed {
namespace {

using Exits = std::vector<std::pair<ValueId, ValueId>>;

// With rows shorter than this, the Reshape into or out of them is cheaper channels last.
constexpr int64_t kLeastPitchChannelsFirst = 64;

class Folder {
 public:
  // Adds to `exits` a pair for each old value that is to be replaced, with its replacement.
  Folder(Graph& graph, const Stack& stack, const Target& target, const Folding& folding, Exits& exits)
      : graph_(graph), stack_(stack), target_(target), rows_(folding.rows), unit_(folding.unit), exits_(exits) {}

  // Gives the nodes that now work on rows. A node whose new form is not legal stays as it is, between Reshapes.
  std::vector<NodeId> fold() {
    std::vector<NodeId> folded;
    for (const NodeId id : stack_.nodes) {
      check_interruption();
      const Node& node = graph_.node(id);
      if (!enter(node)) continue;
      Draft draft(graph_, node);
      if (stack_.members.contains(node.output()) ? fold_node(draft, node) : fold_reduction(draft, node))
        folded.push_back(id);
    }
    return folded;
  }

 private:
  const Sequence& sequence(ValueId value) const { return stack_.members.at(value).sequence; }
  int64_t pitch(ValueId value) const { return unit_ * stack_.members.at(value).rate; }
  bool fits(ValueId value) const { return sequence(value).length <= rows_ * pitch(value); }

  // Whether a convolution of the stack, at the value's rate, reaches past the row beside it.
  bool has_wide_overlap(ValueId value, int64_t pitch) const {
    return std::ranges::any_of(stack_.nodes, [&](NodeId id) {
      const Node& node = graph_.node(id);
      const auto* conv = node.op.get_if<ops::Conv>();
      return conv != nullptr && stack_.members.at(node.input()).rate == stack_.members.at(value).rate &&
             conv->window.extent(1, graph_.shape(node.input(1))[3]) > pitch;
    });
  }

  // Folds a value into rows, in some cases by way of channels last, which is how HTP holds it. Left to itself, ONNX
  // Runtime puts that Transpose just before the first kernel, so the overlaps are joined channels first. It also
  // cancels two Transposes around a Reshape that only splits an axis.
  ValueId into_rows_for_kernels(Draft& draft, ValueId value, Sequence form, int64_t pitch) const {
    if (form.channels_last || form.channels == 1) return into_rows(draft, value, form, pitch);
    // Channels first, HTP may miscompute an overlap in which a row of zeros follows the one where the data ends.
    const bool is_risky =
        rows_ * pitch != form.length && (rows_ * pitch - form.length >= pitch || has_wide_overlap(value, pitch));
    if (pitch < kLeastPitchChannelsFirst || is_risky) {
      value = as_tokens(draft, value, form.batch, form.channels, form.length);
      form.channels_last = true;
      return draft.transpose(into_rows(draft, value, form, pitch), {0, 3, 1, 2});
    }
    return into_rows(draft, value, form, pitch);
  }

  ValueId into_rows(Draft& draft, ValueId value, const Sequence& form, int64_t pitch) const {
    if (const int64_t spare = rows_ * pitch - form.length; spare > 0) {
      value = draft.reshape(value, form.in_rows(1, form.length));
      const ValueId zeros = draft.filled(form.in_rows(1, spare), 0, draft.type(value).encoding);
      value = draft.concat({value, zeros}, form.channels_last ? 2 : 3);
    }
    return draft.reshape(value, form.in_rows(rows_, pitch));
  }

  ValueId out_of_rows(Draft& draft, ValueId value, ValueId rows) const {
    Sequence form = sequence(value);
    const bool turns = !form.channels_last && form.channels > 1 &&
                       (pitch(value) < kLeastPitchChannelsFirst || rows_ * pitch(value) != form.length);
    if (turns) rows = draft.transpose(rows, {0, 2, 3, 1});
    form.channels_last = form.channels_last || turns;
    ValueId line = draft.reshape(rows, form.in_rows(1, rows_ * pitch(value)));
    line = draft.slice(line, form.channels_last ? 2 : 3, 0, form.length);
    return draft.reshape(turns ? draft.transpose(line, {0, 3, 1, 2}) : line, graph_.shape(value));
  }

  // Folds those of the node's sequences that were computed outside the rows.
  bool enter(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (!stack_.members.contains(input) || signals_.contains(input)) continue;
      if (!fits(input)) return false;
      Draft draft(graph_, node);
      const ValueId rows = into_rows_for_kernels(draft, input, sequence(input), pitch(input));
      if (!draft.is_legal(target_)) return false;
      signals_.emplace(input, Signal(draft, rows, sequence(input).length));
    }
    return true;
  }

  ValueId rows_of(Draft& draft, ValueId value) const {
    const Signal& signal = signals_.at(value);
    if (sequence(value).channels_last) return signal.body();
    const Span wide = signal.aligned({0, pitch(value)});
    return draft.slice(signal.window(draft, wide, {0, signal.length()}), 3, -wide.begin, pitch(value));
  }

  bool fold_node(Draft& draft, const Node& node) {
    const ValueId output = node.output();
    if (is_along_time(graph_, node, sequence(output))) {
      const Signal signal = along_time(draft, node);
      if (draft.is_legal(target_)) {
        signals_.emplace(output, signal);
        take_short_slices(output, signal);
      }
      return false;  // The node is not folded: readers outside the stack still use it as it is.
    }
    const std::optional<ValueId> rows = compute(draft, node);
    if (!rows) return false;
    const Signal signal(draft, *rows, sequence(output).length);
    const ValueId line = out_of_rows(draft, output, *rows);
    if (!draft.is_legal(target_)) return false;
    signals_.emplace(output, signal);
    exits_.emplace_back(output, line);
    if (graph_.value_name(*rows).empty() && !graph_.value_name(output).empty())
      graph_.set_value_name(*rows, graph_.value_name(output) + "/rows");
    take_short_slices(output, signal);
    return true;
  }

  // Takes short Slices of the value straight from its rows, so that they need no Reshape of the whole. An example is
  // the last steps, which a streaming model keeps.
  void take_short_slices(ValueId value, const Signal& signal) {
    const Sequence& form = sequence(value);
    const std::vector<Use> uses(graph_.uses(value).begin(), graph_.uses(value).end());
    for (const Use use : uses) {
      const Node& reader = graph_.node(use.node);
      const auto* slice = reader.op.get_if<ops::Slice>();
      if (slice == nullptr || form.channels_last || !reader.cpu_reason.empty()) continue;
      const int64_t size = slice->sizes.back();
      const int64_t step = size > 1 ? slice->steps.back() : 1;
      const bool takes_all_else =
          std::equal(slice->sizes.begin(), slice->sizes.end() - 1, graph_.shape(value).begin()) &&
          std::count(slice->steps.begin(), slice->steps.end() - 1, 1) == form.time_axis;
      if (!takes_all_else || size == 0 || size > pitch(value) || step != 1) continue;
      if (graph_.encoding(reader.output()) != graph_.encoding(value)) continue;
      Draft draft(graph_, reader);
      const ValueId steps = signal.stretch(draft, {slice->starts.back(), slice->starts.back() + size});
      const ValueId result = draft.reshape(steps, slice->sizes);
      if (draft.is_legal(target_)) exits_.emplace_back(reader.output(), result);
    }
  }

  Signal along_time(Draft& draft, const Node& node) const {
    const Sequence& form = sequence(node.output());
    const std::optional<Encoding>& encoding = graph_.encoding(node.output());
    const size_t main = node.op.is<ops::Concat>() ? longest_operand(graph_, node) : 0;
    const Signal signal = signals_.at(node.input(main)).converted(draft, encoding);
    if (const auto* slice = node.op.get_if<ops::Slice>())
      return signal.cut({slice->starts.back(), slice->starts.back() + form.length});

    std::vector<ValueId> before;
    std::vector<ValueId> after;
    if (const auto* pad = node.op.get_if<ops::Pad>()) {
      const int64_t begin = pad->begin.back();
      const int64_t end = pad->end.back();
      if (pad->mode == ops::Pad::Mode::kReflect) return signal.reflected(begin, end);
      if (pad->mode == ops::Pad::Mode::kEdge) return signal.with_ends_repeated(begin, end);
      if (pad->value == 0) return signal.cut({-begin, form.length - begin});
      if (begin > 0) before.push_back(draft.filled(form.in_rows(1, begin), pad->value, encoding));
      if (end > 0) after.push_back(draft.filled(form.in_rows(1, end), pad->value, encoding));
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i == main) continue;
      const Shape row = form.in_rows(1, graph_.shape(node.input(i)).back());
      (i < main ? before : after).push_back(draft.reshape(node.input(i), row));
    }
    return signal.between(draft, before, after);
  }

  std::optional<ValueId> compute(Draft& draft, const Node& node) const {
    const ValueId output = node.output();
    const Sequence& form = sequence(output);
    if (node.op.is<ops::Conv>() || node.op.is<ops::ConvTranspose>() || node.op.is<ops::Pool>())
      return slide_over_rows(draft, node, signals_.at(node.input()));
    // A GroupNorm must fill its rows exactly, or junk would count in its statistics.
    if (node.op.is<ops::GroupNorm>() && form.length != rows_ * pitch(output)) return std::nullopt;

    std::vector<ValueId> inputs = node.inputs;
    for (size_t i = 0; i < (node.op.all_inputs_alike() ? inputs.size() : 1); ++i) {
      const Sequence operand =
          node.op.is_elementwise() ? form.of_operand(graph_.shape(inputs[i])) : sequence(inputs[i]);
      if (operand.length == 1) {
        if (graph_.type(inputs[i]).elements() > 1 && !(form.channels_last && graph_.type(inputs[i]).rank() == 1))
          inputs[i] = draft.reshape(inputs[i], operand.in_rows(1, 1));
      } else if (graph_.constant(inputs[i]) != nullptr) {
        inputs[i] = into_rows(draft, inputs[i], operand, pitch(output));
      } else {
        if (!fits(inputs[i])) return std::nullopt;
        inputs[i] = rows_of(draft, inputs[i]);
      }
    }
    const std::optional<Encoding>& encoding = graph_.encoding(output);
    if (node.op.is<ops::Reshape>() || node.op.is<ops::Transpose>()) {
      if (sequence(node.input()).channels_last != form.channels_last)
        inputs[0] = draft.transpose(inputs[0], form.channels_last ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2});
      return draft.convert(inputs[0], encoding);
    }
    return draft.add(in_rows(node.op, form, form.in_rows(rows_, pitch(output))), std::move(inputs), encoding);
  }

  static Op in_rows(const Op& op, const Sequence& form, const Shape& result) {
    const int64_t axis = form.channel_axis_in_rows();
    const auto on_channels = [&](auto changed) {
      changed.axis = axis;
      return Op(changed);
    };
    if (const auto* norm = op.get_if<ops::LayerNorm>()) return on_channels(*norm);
    if (const auto* softmax = op.get_if<ops::Softmax>()) return on_channels(*softmax);
    if (const auto* concat = op.get_if<ops::Concat>()) return on_channels(*concat);
    if (const auto* reduce = op.get_if<ops::Reduce>()) return ops::Reduce{reduce->kind, {axis}};
    if (const auto* slice = op.get_if<ops::Slice>()) {
      ops::Slice channels{Ints(4, 0), Ints(4, 1), result};
      channels.starts[axis] = slice->starts[form.channel_axis];
      channels.steps[axis] = slice->steps[form.channel_axis];
      return channels;
    }
    if (const auto* resize = op.get_if<ops::Resize>()) {
      ops::Resize changed = *resize;
      changed.sizes = result;
      return changed;
    }
    return op;
  }

  // A reduction or a global pool over time ends the stack. It reads the rows if they hold no junk.
  bool fold_reduction(Draft& draft, const Node& node) {
    const Sequence& form = sequence(node.input());
    if (form.length != rows_ * pitch(node.input())) return false;
    Op op = node.op;
    if (const auto* reduce = node.op.get_if<ops::Reduce>()) {
      Ints axes = form.channels_last ? Ints{1, 2} : Ints{2, 3};
      if (reduce->axes[0] == 0) axes.push_back(0);
      if (std::ranges::count(reduce->axes, form.channel_axis) > 0) axes.push_back(form.channel_axis_in_rows());
      std::ranges::sort(axes);
      op = ops::Reduce{reduce->kind, axes};
    } else {
      ops::Pool pool = node.op.get<ops::Pool>();
      pool.kernel = {rows_, pitch(node.input())};
      pool.window = ops::Window::plain(2);
      op = pool;
    }
    const ValueId reduced = draft.add(op, {rows_of(draft, node.input())}, graph_.encoding(node.output()));
    const ValueId result = draft.reshape(reduced, graph_.shape(node.output()));
    if (!draft.is_legal(target_)) return false;
    exits_.emplace_back(node.output(), result);
    return true;
  }

  Graph& graph_;
  const Stack& stack_;
  const Target& target_;
  int64_t rows_;
  int64_t unit_;
  Exits& exits_;
  std::map<ValueId, Signal> signals_;
};

}  // namespace

bool time_into_rows(Graph& graph, Report& report, const Target& target, int64_t rows) {
  graph.compact();
  Graph folded = graph;
  Exits exits;
  bool changed = false;
  for (const Stack& stack : find_stacks(graph)) {
    const Folding folding = rows > 0 ? folding_into(graph, stack, rows) : best_folding(graph, stack);
    if (folding.rows == 1) continue;
    const std::vector<NodeId> nodes = Folder(folded, stack, target, folding, exits).fold();
    if (nodes.empty()) continue;
    Sources sources;
    for (const NodeId id : nodes) {
      const Sources& own = graph.node(id).sources;
      if (!own.empty() && (sources.empty() || sources.back() != own[0])) sources.push_back(own[0]);
    }
    report.push_back(
        {Remark::Kind::kRewrite, "time-into-rows", std::move(sources),
         fmt::format("for the device, time became {} rows in {}", folding.rows, count_of(std::ssize(nodes), "op"))});
    changed = true;
  }
  if (!changed) return false;
  // Values are replaced only now, so that each stack finds the graph as it was analysed. The order is reversed, since a
  // replacement may itself be an old value that gets replaced.
  for (auto exit = exits.rbegin(); exit != exits.rend(); ++exit) take_over(folded, exit->first, exit->second);
  graph = std::move(folded);
  return true;
}

}  // namespace npuc::speed
