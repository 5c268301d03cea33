// RNN, GRU and LSTM, unrolled over time. The inputs of all steps are projected by one product, before the first.
#include <algorithm>
#include <array>
#include <cctype>
#include <deque>

#include "core/ir/ops/weighted.h"
#include "core/support/text.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Function = ops::Unary::Kind;
using Kind = Builder::Kind;
using Activation = std::function<ValueId(ValueId)>;

constexpr int64_t kMostTimeSteps = 1 << 16;

// The operands that the three ops share, then the LSTM's own.
enum Operand : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

// Hands out activation_alpha or activation_beta to the functions that take one, in order.
class Coefficients {
 public:
  Coefficients(NodeView& node, std::string_view name) {
    for (const float value : node.find<std::vector<float>>(name).value_or(std::vector<float>{})) rest_.push_back(value);
  }

  std::optional<float> next() {
    if (rest_.empty()) return std::nullopt;
    const float value = rest_.front();
    rest_.pop_front();
    return value;
  }

 private:
  std::deque<float> rest_;
};

std::string lowercase(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) result += static_cast<char>(std::tolower(letter));
  return result;
}

Activation activation_named(Builder& b, const std::string& given, Coefficients& alphas, Coefficients& betas) {
  const std::string name = lowercase(given);
  if (name == "relu") return [&b](ValueId x) { return relu(b, x); };
  if (name == "affine" || name == "scaledtanh") {
    const float alpha = alphas.next().value_or(1);
    const float beta = betas.next().value_or(name == "affine" ? 0 : 1);
    if (name == "affine") return [=, &b](ValueId x) { return b.binary(Kind::kAdd, b.scaled(x, alpha), beta); };
    return [=, &b](ValueId x) { return b.scaled(b.unary(Function::kTanh, b.scaled(x, beta)), alpha); };
  }
  for (const Function kind :
       {Function::kTanh, Function::kSigmoid, Function::kSoftsign, Function::kSoftplus, Function::kLeakyRelu,
        Function::kElu, Function::kThresholdedRelu, Function::kHardSigmoid}) {
    if (name != lowercase(name_of(kind))) continue;
    const std::optional<float> alpha = kind >= Function::kLeakyRelu ? alphas.next() : std::nullopt;
    const ops::Unary op = activation(kind, alpha, kind == Function::kHardSigmoid ? betas.next() : std::nullopt);
    return [op, &b](ValueId x) { return b.add(op, {x}); };
  }
  fail("it names the activation {}, which ONNX does not define", quote(given));
}

// One direction of one node: its operands, and what the cells are built from.
class Direction {
 public:
  Direction(NodeView& node, Builder& b, int64_t index, int64_t hidden, std::span<const Activation> functions)
      : node_(node), b_(b), index_(index), hidden_(hidden), functions_(functions), clip_(node.find<float>("clip")) {}

  // This direction's part of an operand.
  std::optional<ValueId> operand(Operand which) const {
    if (!node_.has_input(which)) return std::nullopt;
    const Shape& shape = node_.shape(which);
    return b_.reshape(b_.slice(node_.input(which), 0, index_, index_ + 1), Shape(shape.begin() + 1, shape.end()));
  }

  // `count` gates from `first` on, along the last axis.
  ValueId gates(ValueId x, int64_t first, int64_t count = 1) const {
    return b_.slice(x, b_.rank(x) - 1, first * hidden_, (first + count) * hidden_);
  }

  // The sum of the input's and the state's bias.
  std::optional<ValueId> total_bias(int64_t gate_count) const {
    const std::optional<ValueId> bias = operand(kBias);
    if (!bias) return std::nullopt;
    const ValueId of_input = gates(*bias, 0, gate_count);
    return b_.binary(Kind::kAdd, of_input, gates(*bias, gate_count, gate_count));
  }

  ValueId linear(ValueId x, ValueId weight, std::optional<ValueId> bias = {}) const {
    const ValueId product = b_.add(ops::MatMul{.transpose_b = true}, {x, weight});
    return bias ? b_.binary(Kind::kAdd, product, *bias) : product;
  }

  ValueId activate_unclipped(size_t function, ValueId x) const { return functions_[function](x); }

  ValueId activate(size_t function, ValueId x) const {
    if (clip_) x = b_.binary(Kind::kMin, b_.binary(Kind::kMax, x, -*clip_), *clip_);
    return activate_unclipped(function, x);
  }

  int64_t hidden() const { return hidden_; }

 private:
  NodeView& node_;
  Builder& b_;
  int64_t index_;
  int64_t hidden_;
  std::span<const Activation> functions_;
  std::optional<float> clip_;
};

struct Cell {
  std::optional<ValueId> input_bias;
  std::function<Values(ValueId projected, const Values& state)> step;  // The hidden state comes first.
};

Cell rnn_cell(NodeView& /*unused*/, Builder& b, const Direction& d, ValueId recurrence) {
  return {d.total_bias(1), [&b, &d, recurrence](ValueId x, const Values& state) -> Values {
            return {d.activate(0, b.binary(Kind::kAdd, x, d.linear(state[0], recurrence)))};
          }};
}

// The gates are update, reset, candidate.
Cell gru_cell(NodeView& node, Builder& b, const Direction& d, ValueId recurrence) {
  const auto blend = [&b](ValueId update, ValueId candidate, ValueId previous) -> Values {
    return {b.binary(Kind::kAdd, candidate, b.binary(Kind::kMul, update, b.binary(Kind::kSub, previous, candidate)))};
  };
  if (node.flag("linear_before_reset")) {
    const std::optional<ValueId> bias = d.operand(kBias);
    const std::optional<ValueId> state_bias = bias ? std::optional(d.gates(*bias, 3, 3)) : std::nullopt;
    return {bias ? std::optional(d.gates(*bias, 0, 3)) : std::nullopt, [=, &b, &d](ValueId x, const Values& state) {
              const ValueId h = d.linear(state[0], recurrence, state_bias);
              const ValueId x_gates = d.gates(x, 0, 2);
              const ValueId open = d.activate(0, b.binary(Kind::kAdd, x_gates, d.gates(h, 0, 2)));
              const ValueId reset = d.gates(open, 1);
              const ValueId recalled = b.binary(Kind::kMul, reset, d.gates(h, 2));
              const ValueId candidate = d.activate(1, b.binary(Kind::kAdd, d.gates(x, 2), recalled));
              return blend(d.gates(open, 0), candidate, state[0]);
            }};
  }
  const ValueId of_gates = b.slice(recurrence, 0, 0, 2 * d.hidden());
  const ValueId of_candidate = b.slice(recurrence, 0, 2 * d.hidden(), 3 * d.hidden());
  return {d.total_bias(3), [=, &b, &d](ValueId x, const Values& state) {
            const ValueId h = d.linear(state[0], of_gates);
            const ValueId open = d.activate(0, b.binary(Kind::kAdd, d.gates(x, 0, 2), h));
            const ValueId recalled = d.linear(b.binary(Kind::kMul, d.gates(open, 1), state[0]), of_candidate);
            const ValueId candidate = d.activate(1, b.binary(Kind::kAdd, d.gates(x, 2), recalled));
            return blend(d.gates(open, 0), candidate, state[0]);
          }};
}

// The gates are input, output, forget, candidate; the peepholes are of the first three.
Cell lstm_cell(NodeView& node, Builder& b, const Direction& d, ValueId recurrence) {
  const bool is_coupled = node.flag("input_forget");
  Values peepholes;
  if (const std::optional<ValueId> all = d.operand(kPeepholes)) {
    peepholes = {d.gates(*all, 0), d.gates(*all, 1), d.gates(*all, 2)};
  }
  return {d.total_bias(4), [=, &b, &d](ValueId x, const Values& state) -> Values {
            const ValueId sums = b.binary(Kind::kAdd, x, d.linear(state[0], recurrence));
            const std::optional<ValueId> all_open =
                peepholes.empty() ? std::optional(d.activate(0, d.gates(sums, 0, 3))) : std::nullopt;
            const auto gate = [&](int64_t index, ValueId cell) {
              if (all_open) return d.gates(*all_open, index);
              const ValueId glimpse = b.binary(Kind::kMul, cell, peepholes[index]);
              return d.activate(0, b.binary(Kind::kAdd, d.gates(sums, index), glimpse));
            };
            const ValueId input = gate(0, state[1]);
            const ValueId forget =
                is_coupled ? b.binary(Kind::kSub, b.scalar(1, b.dtype(x)), input) : gate(2, state[1]);
            const ValueId added = b.binary(Kind::kMul, input, d.activate(1, d.gates(sums, 3)));
            const ValueId cell = b.binary(Kind::kAdd, b.binary(Kind::kMul, forget, state[1]), added);
            const ValueId output = gate(1, cell);
            return {b.binary(Kind::kMul, output, d.activate_unclipped(2, cell)), cell};
          }};
}

struct Family {
  int64_t gates;
  size_t states;
  Names activations;
  Cell (*make_cell)(NodeView&, Builder&, const Direction&, ValueId recurrence);
};

// Unrolls one RNN, GRU or LSTM node. Inside, time is always the first axis.
class Unroller {
 public:
  Unroller(NodeView& node, Builder& b, const Family& family) : node_(node), b_(b), family_(family) {
    static constexpr auto kDirections = std::to_array<std::string_view>({"forward", "reverse", "bidirectional"});
    node.ignore({"output_sequence"});
    require(node.rank(kX) == 3 && node.rank(kR) == 3, "its input and its weights need rank 3");
    const size_t direction = node.choice("direction", kDirections, 0);
    directions_ = direction == 2 ? 2 : 1;
    starts_reversed_ = direction == 1;
    is_batch_first_ = node.flag("layout");
    steps_ = node.shape()[is_batch_first_ ? 1 : 0];
    batch_ = node.shape()[is_batch_first_ ? 0 : 1];
    hidden_ = node.shape(kR)[2];
    require(node.integer("hidden_size", hidden_) == hidden_, "its hidden_size is not that of its weights");
    require(steps_ >= 1 && steps_ <= kMostTimeSteps, "it has {} time steps; from 1 to {} can be unrolled", steps_,
            kMostTimeSteps);
    check_shapes();
    read_activations();
    read_lengths();
  }

  Values run() {
    const ValueId x = b_.reshape(swap_layout(node_.input(kX)), {steps_ * batch_, node_.shape()[2]});
    std::vector<Values> parts(1 + family_.states);
    for (int64_t index = 0; index < directions_; ++index) {
      const Values results = run(index, x);
      parts[0].push_back(b_.reshape(results[0], {steps_, 1, batch_, hidden_}));
      for (size_t i = 1; i < results.size(); ++i) parts[i].push_back(b_.reshape(results[i], {1, batch_, hidden_}));
    }
    const ValueId sequence = b_.concat(parts[0], 1);
    Values outputs = {is_batch_first_ ? b_.transpose(sequence, {2, 0, 1, 3}) : sequence};
    for (size_t i = 1; i < parts.size(); ++i) outputs.push_back(swap_layout(b_.concat(parts[i], 0)));
    return outputs;
  }

 private:
  ValueId swap_layout(ValueId x) { return is_batch_first_ ? b_.transpose(x, {1, 0, 2}) : x; }

  void check_shapes() const {
    const auto expect = [&](Operand which, std::string_view name, const Shape& shape) {
      if (!node_.has_input(which) || node_.shape(which) == shape) return;
      fail("its {} has shape {} and needs {}", name, to_string(node_.shape(which)), to_string(shape));
    };
    const int64_t rows = family_.gates * hidden_;
    const Shape state = is_batch_first_ ? Shape{batch_, directions_, hidden_} : Shape{directions_, batch_, hidden_};
    expect(kW, "W", {directions_, rows, node_.shape()[2]});
    expect(kR, "R", {directions_, rows, hidden_});
    expect(kBias, "B", {directions_, 2 * rows});
    expect(kLengths, "sequence_lens", {batch_});
    expect(kInitialHidden, "initial_h", state);
    expect(kInitialCell, "initial_c", state);
    expect(kPeepholes, "P", {directions_, 3 * hidden_});
  }

  void read_activations() {
    const size_t count = family_.activations.size();
    const Names names = node_.find<Names>("activations").value_or(family_.activations);
    require(names.size() == count || names.size() == 2 * count, "it names {} activations and needs {} a direction",
            names.size(), count);
    Coefficients alphas(node_, "activation_alpha");
    Coefficients betas(node_, "activation_beta");
    for (const std::string& name : names) activations_.push_back(activation_named(b_, name, alphas, betas));
  }

  void read_lengths() {
    if (!node_.has_input(kLengths)) return;
    const std::optional<Tensor> known = b_.value_of(node_.input(kLengths));
    if (!known || known->to_integers() != Ints(batch_, steps_))
      lengths_ = b_.reshape(node_.input(kLengths), {batch_, 1});
  }

  Values initial_state(int64_t index) {
    Values state;
    for (size_t slot = kInitialHidden; state.size() < family_.states; ++slot) {
      if (node_.has_input(slot)) {
        state.push_back(b_.reshape(b_.slice(swap_layout(node_.input(slot)), 0, index, index + 1), {batch_, hidden_}));
      } else {
        state.push_back(b_.filled({batch_, hidden_}, 0, b_.dtype(node_.input())));
      }
    }
    return state;
  }

  // `value` for each sequence that is longer than `time`, and `otherwise` or 0 for those that have ended.
  ValueId while_running(int64_t time, ValueId value, std::optional<ValueId> otherwise = {}) {
    if (!lengths_) return value;
    const ValueId is_running = b_.binary(Kind::kGreater, *lengths_, static_cast<double>(time));
    return b_.select(is_running, value, otherwise ? *otherwise : b_.scalar(0, b_.dtype(value)));
  }

  // The hidden states of all steps, then the last state.
  Values run(int64_t index, ValueId x) {
    const size_t count = family_.activations.size();
    const Direction direction(node_, b_, index, hidden_,
                              std::span(activations_).subspan(index * count % activations_.size(), count));
    const std::optional<ValueId> weight = direction.operand(kW);
    const std::optional<ValueId> recurrence = direction.operand(kR);
    if (!weight || !recurrence) fail("it has no weights");
    const Cell cell = family_.make_cell(node_, b_, direction, *recurrence);
    const ValueId projected = direction.linear(x, *weight, cell.input_bias);

    Values state = initial_state(index);
    Values sequence(steps_);
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = starts_reversed_ || index == 1 ? steps_ - 1 - step : step;
      const Values next = cell.step(b_.slice(projected, 0, time * batch_, (time + 1) * batch_), state);
      sequence[time] = while_running(time, next[0]);
      for (size_t i = 0; i < state.size(); ++i) state[i] = while_running(time, next[i], state[i]);
    }
    Values results = {b_.concat(sequence, 0)};
    for (const ValueId last : state) results.push_back(while_running(0, last));
    return results;
  }

  NodeView& node_;
  Builder& b_;
  const Family& family_;
  int64_t directions_ = 1;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
  int64_t hidden_ = 0;
  bool starts_reversed_ = false;
  bool is_batch_first_ = false;
  std::vector<Activation> activations_;
  std::optional<ValueId> lengths_;  // Absent if every sequence is known to have the full length.
};

// ONNX Runtime stores a weight as integers [directions, inputs, gates], with parameters for a direction or a gate.
ValueId real_weight(NodeView& node, Builder& b, Operand which, size_t scale) {
  require(node.rank(which) == 3, "its weights need rank 3");
  const auto parameter = [&](size_t index) {
    const int64_t directions = std::max<int64_t>(node.shape(which)[0], 1);
    const ValueId values = b.cast(node.input(index), DataType::kFloat32);
    return b.reshape(values, {directions, b.elements(values) / directions, 1});
  };
  const ValueId integers = b.cast(b.transpose(node.input(which), {0, 2, 1}), DataType::kFloat32);
  const ValueId centered = b.binary(Kind::kSub, integers, parameter(scale + 1));
  return b.binary(Kind::kMul, centered, parameter(scale));
}

// DynamicQuantizeLSTM does not define how it rounds its activations on the way, so they stay float.
Importer with_integer_weights(Importer importer) {
  return [importer = std::move(importer)](NodeView& node, Builder& b) {
    node.replace_input(kW, real_weight(node, b, kW, kPeepholes + 1));
    node.replace_input(kR, real_weight(node, b, kR, kPeepholes + 3));
    return importer(node, b);
  };
}

Importer unrolled(Family family) {
  return [family = std::move(family)](NodeView& node, Builder& b) { return Unroller(node, b, family).run(); };
}

}  // namespace

void add_recurrent_importers(Importers& table) {
  table["RNN"] = unrolled({1, 1, {"Tanh"}, rnn_cell});
  table["GRU"] = unrolled({3, 1, {"Sigmoid", "Tanh"}, gru_cell});
  table["LSTM"] = unrolled({4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell});
  table["com.microsoft.DynamicQuantizeLSTM"] = with_integer_weights(table["LSTM"]);
}

}  // namespace npuc::frontend
