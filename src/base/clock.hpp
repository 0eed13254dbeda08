#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <optional>

namespace headrace::detail {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

/// The end of a wait that has none.
inline constexpr Clock::time_point kNever = Clock::time_point::max();

/// The time `delay` from now, without overflow.
inline Clock::time_point time_after(Duration delay) {
  const Clock::time_point now = Clock::now();
  return delay >= kNever - now ? kNever : now + std::max(delay, Duration::zero());
}

inline std::optional<Duration> time_left(Clock::time_point until) {
  if (until == kNever) return std::nullopt;
  return std::max(until - Clock::now(), Duration::zero());
}

inline timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

/// How long to sleep before asking an accelerator again about work that was started at `since`.
/// Most copies end sooner than a sleeping thread would wake, so at first it is not at all.
inline Duration poll_delay(Clock::time_point since) {
  using namespace std::chrono_literals;
  const Duration age = Clock::now() - since;
  return age < 100us ? Duration::zero() : std::min<Duration>(age / 16, 1ms);
}

}  // namespace headrace::detail
