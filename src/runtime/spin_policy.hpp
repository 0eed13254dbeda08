#pragma once

#include <algorithm>
#include <chrono>

namespace headrace::detail {

/// Decides whether a thread that waits for a lone request polls for a moment before it sleeps.
///
/// Falling asleep and being woken costs 5 to 30 us, as much as a fast drive's read. But polling is
/// wasted on a slow device, and harmful if the kernel needs this CPU to do the I/O. So each poll in
/// vain doubles the number of waits that sleep at once. Not thread-safe.
class SpinPolicy {
 public:
  static constexpr std::chrono::microseconds kLimit{100};

  bool should_spin() {
    if (waits_to_skip_ == 0) return true;
    --waits_to_skip_;
    return false;
  }

  void record(bool succeeded) {
    penalty_ = succeeded ? penalty_ / 2 : std::min(2 * penalty_ + 1, kMaxPenalty);
    waits_to_skip_ = succeeded ? 0 : penalty_ - 1;
  }

 private:
  static constexpr unsigned kMaxPenalty = 1024;

  unsigned penalty_ = 0;
  unsigned waits_to_skip_ = 0;
};

}  // namespace headrace::detail
