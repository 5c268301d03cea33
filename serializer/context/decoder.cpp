#include "serializer/context/decoder.h"

#include <algorithm>

#include "core/support/text.h"
#include "serializer/context/container.h"
#include "serializer/context/data_types.h"
#include "serializer/context/nibbles.h"

namespace npuc::serializer {
namespace {

// Kernels trust that a bool is 0 or 1, and that a 4-bit value has 4 bits.
void check_stored_values(const Tensor& tensor) {
  const std::optional<Encoding>& encoding = tensor.type.encoding;
  const auto all_within = [&]<class T>(T /*unused*/, int64_t least, int64_t most) {
    const std::span values(reinterpret_cast<const T*>(tensor.data.data()), tensor.data.size() / sizeof(T));
    require(std::all_of(values.begin(), values.end(), [&](T value) { return value >= least && value <= most; }),
            "it holds a value outside {}..{}", least, most);
  };
  if (tensor.type.dtype == DataType::kBool) all_within(uint8_t{}, 0, 1);
  if (encoding && encoding->bits < 8 * size_of(encoding->dtype)) {
    visit_dtype(encoding->dtype, [&](auto element) { all_within(element, encoding->min(), encoding->max()); });
  }
}

}  // namespace

void Decoder::spend(size_t bytes) {
  require(bytes <= budget_, "its parts overlap");
  budget_ -= bytes;
}

std::string Decoder::string(const flatbuffers::String* text) {
  if (text == nullptr) return {};
  spend(text->size() + sizeof(flatbuffers::uoffset_t));
  return text->str();
}

Encoding Decoder::encoding(const schema::Encoding& stored, DataType dtype) {
  Encoding result{.dtype = dtype,
                  .bits = stored.bits(),
                  .scale = vector(stored.scale()),
                  .zero_point = vector(stored.zero_point()),
                  .block_size = stored.block_size()};
  if (result.zero_point.size() == 1) result.zero_point.resize(result.scale.size(), int32_t{result.zero_point[0]});
  if (stored.axis() != -1) result.axis = stored.axis();
  if (const schema::BlockExpansion* expansion = stored.expansion()) {
    result.expansion = {expansion->channel_axis(), vector(expansion->channel_scale()), vector(expansion->multiplier())};
  }
  return result;
}

TensorType Decoder::type(const schema::Tensor& tensor) {
  const auto number = static_cast<size_t>(tensor.dtype());
  require(number < kStoredDataTypes.size(), "the element type {} is unknown", number);
  TensorType result{kStoredDataTypes[number], vector(tensor.shape())};
  if (tensor.encoding() != nullptr) result.encoding = encoding(*tensor.encoding(), result.dtype);
  result.check();
  return result;
}

Tensor Decoder::constant(const schema::Tensor& tensor) {
  std::array<uint64_t, 2> extent{};  // Copied, since FlatBuffers' verifier does not check a struct's alignment.
  std::memcpy(extent.data(), static_cast<const void*>(tensor.data()), sizeof(extent));
  const auto [offset, size] = extent;
  require(offset % kAlignment == 0, "its data is not aligned");
  const TensorType stored_type = type(tensor);
  const Buffer bytes = constants_.slice(offset, size);
  Tensor result = Tensor::checked(stored_type, tensor.is_packed() ? unpacked(bytes, stored_type) : bytes);
  check_stored_values(result);
  return result;
}

Origin Decoder::origin(const schema::Origin& stored, const Shape& tensor_shape) {
  Origin result{string(stored.name()), vector(stored.shape()), vector(stored.permutation())};
  check_shape(result.shape);
  const Ints& permutation = result.permutation;
  if (element_count(result.shape) != element_count(tensor_shape) ||
      !(permutation.empty() || (permutation.size() == tensor_shape.size() && is_permutation(permutation)))) {
    fail("it does not fit the source tensor {}", quote(result.name));
  }
  return result;
}

Attribute::Value Decoder::value(const schema::Parameter& parameter) {
  if (const auto* held = parameter.value_as_BoolValue()) return held->value();
  if (const auto* held = parameter.value_as_IntValue()) return held->value();
  if (const auto* held = parameter.value_as_FloatValue()) return held->value();
  if (const auto* held = parameter.value_as_StringValue()) return string(held->value());
  if (const auto* held = parameter.value_as_IntsValue()) return vector(held->value());
  if (const auto* held = parameter.value_as_FloatsValue()) return vector(held->value());
  fail("the parameter {} has an unknown type", quote(parameter.name()->str()));
}

Op Decoder::op(const schema::Op& stored) {
  std::vector<Attribute> attributes;
  for (const schema::Parameter* parameter : *stored.parameters()) {
    attributes.push_back({string(parameter->name()), value(*parameter)});
  }
  std::ranges::sort(attributes, {}, &Attribute::name);
  const auto twice = std::ranges::adjacent_find(attributes, {}, &Attribute::name);
  if (twice != attributes.end()) fail("the parameter {} is given twice", quote(twice->name));
  try {
    return Op::from_attributes(string(stored.type()), attributes);
  } catch (const Error& error) {
    fail("{}; a newer npuc may have written it", error.what());
  }
}

}  // namespace npuc::serializer
