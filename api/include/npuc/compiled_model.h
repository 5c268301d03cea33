#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "npuc/array.h"
#include "npuc/data.h"

namespace npuc {

/// An input or output, with the source model's own name, type and layout.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::kFloat32;
  std::vector<int64_t> shape;
};

struct GraphInfo {
  std::string name;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

/// What a .npuc file holds. It never changes, so copies are cheap and any thread may use one.
class CompiledModel {
 public:
  /// Reads the file and checks all of it. The file may then be changed or deleted.
  static CompiledModel load(const std::string& path);

  /// Copies the bytes.
  static CompiledModel from_bytes(std::span<const std::byte> bytes);

  /// Writes the file whole or not at all.
  void save(const std::string& path) const;
  std::vector<std::byte> to_bytes() const;

  /// "v73", "SM8650"
  const std::string& target() const;

  /// At least one: a graph for each set of input shapes that the model was compiled for.
  const std::vector<GraphInfo>& graphs() const;

  /// The outputs that a Stream feeds back.
  std::vector<StateLink> state() const;

  /// What `npuc inspect` prints, without and with `--json`.
  std::string to_text() const;
  std::string to_json() const;

 private:
  friend struct ModelAccess;
  struct State;

  explicit CompiledModel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace npuc
