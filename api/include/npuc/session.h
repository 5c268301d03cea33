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

class Stream;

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

  /// A new stream, which carries the model's own state, and these links besides.
  Stream stream(const std::vector<StateLink>& links = {}) const;

 private:
  friend struct SessionAccess;
  struct State;

  std::shared_ptr<const State> state_;
};

/// Runs a session step after step, and feeds its state back. It is for one thread at a time. A copy goes on by itself
/// from the same state.
class Stream {
 public:
  Stream(const Stream& other);
  Stream& operator=(const Stream& other);
  ~Stream();

  /// An input that is state may be left out. It is then what the last run gave, or zeros at first. All outputs are
  /// given, the state too. A run that fails leaves the state as it was.
  Arrays run(const Arrays& inputs);

  /// Forgets the state, as for a new recording.
  void reset();

 private:
  friend class Session;
  struct State;

  explicit Stream(State state);

  std::unique_ptr<State> state_;
};

}  // namespace npuc
