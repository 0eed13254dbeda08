#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/futex.hpp"

namespace headrace::detail {

/// Counts work in progress, so that one can wait for what has begun while more keeps coming.
class Activity {
  using Counter = std::atomic<std::uint32_t>;
  static constexpr std::uint32_t kWatched = 1U << 31;

  struct Leave {
    void operator()(Counter* counter) const {
      if (counter->fetch_sub(1) == kWatched + 1) futex_wake_all(*counter);
    }
  };

 public:
  /// The work lasts until this is destroyed or reset.
  using Ticket = std::unique_ptr<Counter, Leave>;

  Ticket enter() {
    Counter& counter = counters_[current_.load()];
    counter.fetch_add(1);
    return Ticket(&counter);
  }

  /// Waits for all work that entered before the call.
  void drain() {
    const std::lock_guard lock(draining_);
    const unsigned old = current_.load();
    // A thread that read `current_` before the last drain may have entered the other counter since.
    wait_for_zero(counters_[old ^ 1]);
    current_.store(old ^ 1);
    wait_for_zero(counters_[old]);
  }

 private:
  static void wait_for_zero(Counter& counter) {
    for (std::uint32_t seen = counter.fetch_or(kWatched) | kWatched; seen != kWatched;
         seen = counter.load()) {
      futex_wait(counter, seen);
    }
    counter.fetch_and(~kWatched);
  }

  std::array<Counter, 2> counters_{};
  std::atomic<unsigned> current_ = 0;
  std::mutex draining_;
};

}  // namespace headrace::detail
