#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>

#include "base/clock.hpp"

// `std::atomic::wait` has no timeout, and it spins first, which costs more CPU than the I/O.

namespace headrace::detail {

/// Sleeps if `word` holds `expected`. It may return early.
inline void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                       std::optional<Duration> timeout = std::nullopt) {
  const timespec limit = to_timespec(timeout.value_or(Duration::zero()));
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, timeout ? &limit : nullptr);
}

inline void futex_wake_all(const std::atomic<std::uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace headrace::detail
