#pragma once

#include <nanobind/nanobind.h>

#include "core/support/interruption.h"

namespace npuc::python {

// While this lives, other Python threads run, and Ctrl-C stops the library's work with KeyboardInterrupt.
class WithoutGil {
 public:
  WithoutGil();

 private:
  InterruptionScope interruption_;
  nanobind::gil_scoped_release release_;
};

// For a callback from the library, on any thread.
class WithGil {
 public:
  WithGil();

 private:
  nanobind::gil_scoped_acquire acquire_;
};

}  // namespace npuc::python
