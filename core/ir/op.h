#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/attributes.h"
#include "core/ir/axis_change.h"
#include "core/ir/tensor_type.h"

// An op is a plain struct in core/ir/ops/, listed in core/ir/op_registry.cpp. It has:
//
//   static constexpr std::string_view kName   Its name in a context binary, for ever.
//   Types infer(Operands) const               Checks attributes and operands, and gives the output types. It sees real
//                                             types, so it is the same for float and quantized graphs. A kernel may
//                                             trust whatever it accepts.
// and where they apply:
//
//   void fields(Fields&)                      Lists the attributes.
//   std::string qnn_name(Signature) const     QNN's name, where that is not kName.
//   std::string_view label() const            A name for people, where that is not kName.
//   static constexpr bool kElementwise        Output element i depends only on element i of the broadcast operands.
//   bool selects_values() const               Each element of output 0 is an element of input 0, or zero, chosen by
//                                             position or by order. So the op commutes with quantization.
//   optional<T> follow(AxisChange, Operands)  The op that does the same on input 0 with its axes changed, and whose
//                                             outputs change alike. Elementwise ops follow every change.
//   static constexpr bool kAllInputsAlike     What the last two say of input 0 holds for all inputs.
//   bool channels_last                        The op is bound to a layout, and this is the NHWC form.
//   static constexpr bool kOnStoredValues     It reads and writes stored integers, whatever their encodings.
namespace npuc {

using Types = std::vector<TensorType>;
using Operands = std::span<const TensorType>;

// The types of a node's tensors, with their encodings.
struct Signature {
  Types inputs;
  Types outputs;
};

template <class T>
concept OpStruct = requires(const T& op, Operands operands) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { op.infer(operands) } -> std::same_as<Types>;
};

// Any op, as an immutable value. Code that handles one op includes only that op's header.
class Op {
 public:
  template <OpStruct T>
  Op(T op)  // NOLINT(google-explicit-constructor): an op struct is an Op
      : Op(static_cast<const Interface*>(new Model<T>(std::move(op)))) {}

  // Fails on an unknown op or parameter. A parameter that is not given takes its default.
  static Op from_attributes(std::string_view name, std::span<const Attribute> attributes);

  template <OpStruct T>
  bool is() const {
    return name() == T::kName;
  }

  template <OpStruct T>
  const T* get_if() const {
    return is<T>() ? &static_cast<const Model<T>&>(*self_).op : nullptr;
  }

  template <OpStruct T>
  const T& get() const {
    if (!is<T>()) fail("internal error: {} was taken for {}", name(), T::kName);
    return static_cast<const Model<T>&>(*self_).op;
  }

  std::string_view name() const { return self_->facts.name; }
  std::string_view label() const { return self_->label(); }
  std::string qnn_name(const Signature& signature) const { return self_->qnn_name(signature); }
  std::vector<Attribute> attributes() const;

  // Takes the types as they are in the graph, and gives real ones.
  Types infer(Operands operands) const;

  bool is_elementwise() const { return self_->facts.elementwise; }
  bool all_inputs_alike() const { return self_->facts.all_inputs_alike; }
  bool is_on_stored_values() const { return self_->facts.on_stored_values; }
  bool selects_values() const { return self_->selects_values(); }
  std::optional<Op> follow(const AxisChange& change, Operands operands) const;

  bool is_layout_bound() const { return self_->facts.layout_bound; }
  bool is_channels_last() const { return self_->is_channels_last(); }

  bool operator==(const Op& other) const;

 private:
  struct Facts {
    std::string_view name;
    bool elementwise;
    bool all_inputs_alike;
    bool on_stored_values;
    bool layout_bound;
  };

  struct Interface {
    explicit Interface(const Facts& known) : facts(known) {}
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    virtual ~Interface() = default;

    virtual Types infer(Operands operands) const = 0;
    virtual Interface* copy_through(Fields& fields) const = 0;
    virtual Interface* follow(const AxisChange& change, Operands operands) const = 0;
    virtual std::string_view label() const = 0;
    virtual std::string qnn_name(const Signature& signature) const = 0;
    virtual bool selects_values() const = 0;
    virtual bool is_channels_last() const = 0;

    const Facts& facts;
  };

  template <class T>
  struct Model;

  explicit Op(const Interface* owned);

  std::shared_ptr<const Interface> self_;
};

template <class T>
struct Op::Model final : Interface {
  static constexpr bool kElementwise = requires { T::kElementwise; };
  static constexpr bool kLayoutBound = requires(T op) { op.channels_last; };
  static constexpr bool kAllInputsAlike = requires { T::kAllInputsAlike; };
  static constexpr bool kOnStoredValues = requires { T::kOnStoredValues; };
  static constexpr Facts kFacts{T::kName, kElementwise, kElementwise || kAllInputsAlike, kOnStoredValues, kLayoutBound};

  explicit Model(T held) : Interface(kFacts), op(std::move(held)) {}

  Types infer(Operands operands) const override { return op.infer(operands); }

  Interface* copy_through([[maybe_unused]] Fields& fields) const override {
    T copy = op;
    if constexpr (requires { copy.fields(fields); }) copy.fields(fields);
    return new Model(std::move(copy));
  }

  Interface* follow([[maybe_unused]] const AxisChange& change, [[maybe_unused]] Operands operands) const override {
    if constexpr (requires { op.follow(change, operands); }) {
      if (std::optional<T> changed = op.follow(change, operands)) return new Model(std::move(*changed));
    }
    return nullptr;
  }

  std::string_view label() const override {
    if constexpr (requires { op.label(); }) return op.label();
    return T::kName;
  }

  std::string qnn_name([[maybe_unused]] const Signature& signature) const override {
    if constexpr (requires { op.qnn_name(signature); }) return op.qnn_name(signature);
    return std::string(label());
  }

  bool selects_values() const override {
    if constexpr (requires { op.selects_values(); }) return op.selects_values();
    return false;
  }

  bool is_channels_last() const override {
    if constexpr (kLayoutBound) return op.channels_last;
    return false;
  }

  T op;
};

// One of each op, with default attributes.
std::span<const Op> all_ops();

}  // namespace npuc
