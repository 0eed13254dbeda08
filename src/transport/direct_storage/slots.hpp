#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace headrace::detail {

/// Bounds the operations in flight. Not a `std::counting_semaphore`, which can miss a wake-up in
/// GCC 11 and 12.
class Slots {
 public:
  explicit Slots(std::size_t count) : free_(count) {}

  /// Waits for one, and takes up to `wanted`. So no thread waits while it holds some.
  std::size_t take(std::size_t wanted) {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [this] { return free_ > 0; });
    const std::size_t taken = std::min(wanted, free_);
    free_ -= taken;
    return taken;
  }

  void give_back(std::size_t count) {
    const std::lock_guard lock(mutex_);
    free_ += count;
    returned_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::size_t free_;
};

}  // namespace headrace::detail
