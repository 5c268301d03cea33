#include "core/ir/op.h"

#include <algorithm>

#include "core/support/text.h"

namespace npuc {

Op::Op(const Interface* owned) : self_(owned) {}

Op Op::from_attributes(std::string_view name, std::span<const Attribute> attributes) {
  const std::span<const Op> ops = all_ops();
  const auto prototype = std::find_if(ops.begin(), ops.end(), [&](const Op& op) { return op.name() == name; });
  if (prototype == ops.end()) fail("the op {} is unknown", quote(name));

  const std::vector<Attribute> known = prototype->attributes();
  for (const Attribute& attribute : attributes) {
    if (std::none_of(known.begin(), known.end(),
                     [&](const Attribute& field) { return field.name == attribute.name; })) {
      fail("{} has no parameter {}", name, quote(attribute.name));
    }
  }
  Fields fields = Fields::assigning(attributes);
  return Op(prototype->self_->copy_through(fields));
}

std::vector<Attribute> Op::attributes() const {
  std::vector<Attribute> attributes;
  Fields fields = Fields::collecting(attributes);
  const std::unique_ptr<Interface> visited(self_->copy_through(fields));
  return attributes;
}

Types Op::infer(Operands operands) const {
  Types seen;
  seen.reserve(operands.size());
  for (const TensorType& type : operands) seen.push_back(is_on_stored_values() ? type.stored() : type.real());
  return self_->infer(seen);
}

std::optional<Op> Op::follow(const AxisChange& change, Operands operands) const {
  if (is_elementwise()) return *this;
  const Interface* changed = self_->follow(change, operands);
  return changed != nullptr ? std::optional(Op(changed)) : std::nullopt;
}

bool Op::operator==(const Op& other) const { return name() == other.name() && attributes() == other.attributes(); }

}  // namespace npuc
