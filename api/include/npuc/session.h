#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "npuc/compiled_model.h"
#include "npuc/session_options.h"

namespace npuc {

/// Gets a tensor of the source model, under its name and in its layout. A quantized one comes as the float32 values
/// that it stands for.
using TensorCallback = std::function<void(const std::string& name, const Array& values)>;

/// A model made ready to run on the host. Any number of threads may run one session at once, and copies share it.
class Session {
 public:
  explicit Session(const CompiledModel& model, const SessionOptions& options = {});

  const CompiledModel& model() const;

  /// Runs the graph whose inputs have these shapes. Refuses an input that is missing, or whose name, shape or type is
  /// wrong.
  Arrays run(const Arrays& inputs) const;

  /// The same, and calls back once, in order of running, for each input, each output and every other activation of the
  /// source model that is still computed.
  Arrays run(const Arrays& inputs, const TensorCallback& on_tensor) const;

 private:
  friend struct SessionAccess;
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace npuc
