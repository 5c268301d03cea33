#include "api/python/native/gil.h"

#include <chrono>

#include "core/support/error.h"

namespace npuc::python {
namespace {

using Clock = std::chrono::steady_clock;

// Taking the GIL from a busy thread costs 5 ms, so it is not done often.
constexpr std::chrono::milliseconds kSignalInterval(100);

}  // namespace

WithoutGil::WithoutGil()
    : interruption_([next = Clock::now() + kSignalInterval]() mutable {
        if (Clock::now() < next) return;
        const WithGil gil;
        if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
        next = Clock::now() + kSignalInterval;
      }) {}

WithGil::WithGil() { require(acquire_.is_valid(), "Python is shutting down"); }

}  // namespace npuc::python
