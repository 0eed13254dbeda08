#pragma once

#include <chrono>

#include "headrace/safetensors.hpp"

namespace headrace::detail::tensors {

/// Calls an `Interrupt` at a steady pace, however long or short the single waits are.
class Interrupter {
 public:
  static constexpr std::chrono::milliseconds kPeriod{50};

  explicit Interrupter(safetensors::Interrupt interrupt = {}) : interrupt_(std::move(interrupt)) {}

  void check() {
    if (!interrupt_ || Clock::now() < due_) return;
    interrupt_();
    due_ = Clock::now() + kPeriod;
  }

  /// As `Batch::wait`. If the interrupt throws, the batch is canceled, and its destructor waits.
  void wait_for(const Batch& batch) {
    try {
      do {
        check();
      } while (interrupt_ && !batch.done_within(kPeriod));
    } catch (...) {
      batch.cancel();
      throw;
    }
    batch.wait();
  }

 private:
  using Clock = std::chrono::steady_clock;

  safetensors::Interrupt interrupt_;
  Clock::time_point due_ = Clock::now() + kPeriod;
};

}  // namespace headrace::detail::tensors
