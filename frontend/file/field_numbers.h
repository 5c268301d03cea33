#pragma once

// Fields of onnx.proto that are newer than the schema we link. Protobuf keeps them as unknown fields.
namespace npuc::frontend {

inline constexpr int kNodeOverloadField = 8;
inline constexpr int kFunctionDefaultsField = 11;
inline constexpr int kFunctionOverloadField = 13;

}  // namespace npuc::frontend
