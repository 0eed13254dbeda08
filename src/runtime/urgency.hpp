#pragma once

#include <array>
#include <atomic>

#include "base/clock.hpp"
#include "headrace/request.hpp"

namespace headrace::detail {

/// Remembers which priorities have used a device of late. Any thread may call it. While only the
/// default one is in use, it never asks for the time.
class Urgency {
 public:
  void note(Priority priority) {
    if (priority == Priority::low) {
      if (!has_had_low_.load(std::memory_order_relaxed)) has_had_low_ = true;
    } else if (priority == Priority::high || has_had_low_.load(std::memory_order_relaxed)) {
      ends_[static_cast<std::size_t>(priority)].store(time_after(kMemory),
                                                      std::memory_order_relaxed);
    }
  }

  /// Whether work of this priority has to keep the device's queue short, for a higher one.
  bool must_yield(Priority priority) {
    for (std::size_t higher = 0; higher < static_cast<std::size_t>(priority); ++higher) {
      Clock::time_point end = ends_[higher].load(std::memory_order_relaxed);
      if (end == Clock::time_point()) continue;
      if (Clock::now() < end) return true;
      ends_[higher].compare_exchange_strong(end, {});
    }
    return false;
  }

 private:
  /// What is in a device's queue cannot be overtaken, so it has to be short before the next urgent
  /// request comes.
  static constexpr std::chrono::seconds kMemory{2};

  std::array<std::atomic<Clock::time_point>, 2> ends_{};
  std::atomic<bool> has_had_low_ = false;
};

}  // namespace headrace::detail
