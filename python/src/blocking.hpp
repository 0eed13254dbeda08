#pragma once

// Ways to block that let other Python threads run. Call them with the GIL held.

#include <nanobind/nanobind.h>

#include <algorithm>
#include <chrono>
#include <functional>

namespace headrace::python {

/// Releases the GIL while it lives. Unlike nanobind's, it is safe on a daemon thread at exit.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

inline constexpr std::chrono::nanoseconds kForever = std::chrono::nanoseconds::max();

/// The longest that a wait leaves Ctrl-C unanswered.
inline constexpr std::chrono::nanoseconds kSignalInterval = std::chrono::milliseconds(50);

/// Calls `ready_within(a short time)` without the GIL until it gives true, and runs Python's signal
/// handlers in between. False if `timeout` passes first. Throws what a handler raises.
template <class ReadyWithin>
bool wait_interruptibly(const ReadyWithin& ready_within,
                        std::chrono::nanoseconds timeout = kForever) {
  const auto start = std::chrono::steady_clock::now();
  for (std::chrono::nanoseconds left = timeout;;) {
    {
      const WithoutGil released;
      if (ready_within(std::min(left, kSignalInterval))) return true;
    }
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    left = timeout - (std::chrono::steady_clock::now() - start);
    if (left.count() <= 0) return false;
  }
}

/// Runs `call`, which has no timeout, on a thread of its own and waits for it. After Ctrl-C it goes
/// on alone, so it must own all that it uses, and none of that may be a Python object.
void run_interruptibly(std::function<void()> call);

}  // namespace headrace::python
