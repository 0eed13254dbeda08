#pragma once

#include <algorithm>
#include <cstdint>

#include "base/clock.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {

/// Works out how many bytes to keep in flight in one direction of a device, from its measured
/// bandwidth and its latency when it is idle. Not thread-safe.
///
/// Bytes in flight over bandwidth is the time that a newcomer queues, so each limit aims at a time.
/// That is at least twice the idle latency, so a limit that holds the device back raises itself.
class Pace {
 public:
  /// The largest parcel of work that has to yield.
  static constexpr std::uint64_t kYieldingParcelBytes = 256 * kKiB;

  /// For all work together: enough to fill the device with a wide margin.
  std::uint64_t limit() const { return limit_; }
  /// For work that has to yield: about the least that keeps the device busy.
  std::uint64_t yielding_limit() const { return yielding_limit_; }

  /// The device has moved these bytes.
  void moved(std::uint64_t bytes, Clock::time_point now) {
    bytes_ += bytes;
    ++parcels_;
    const Duration span = now - since_;
    if (span < kSampleTime || parcels_ < kSampleParcels) return;
    // If no work was held back, this is the caller's rate and not the device's.
    if (held_back_) {
      const double rate = static_cast<double>(bytes_) / static_cast<double>(span.count());
      bytes_per_ns_ = bytes_per_ns_ == 0 ? rate : (bytes_per_ns_ + rate) / 2;
      resize();
    }
    restart(now);
  }

  void held_back() { held_back_ = true; }

  /// Work has come after a pause.
  void restart(Clock::time_point now) {
    since_ = now;
    bytes_ = parcels_ = 0;
    held_back_ = false;
  }

  /// A parcel that found the device idle took this long. Noise only ever adds to that.
  void took_alone(Duration time) {
    const bool lower = idle_latency_ == Duration::zero() || time < idle_latency_;
    idle_latency_ =
        lower ? time : idle_latency_ + (std::min(time, 4 * idle_latency_) - idle_latency_) / 8;
  }

 private:
  static constexpr std::chrono::milliseconds kSampleTime{5};
  static constexpr std::uint64_t kSampleParcels = 8;
  static constexpr std::chrono::milliseconds kQueueTime{20};
  static constexpr std::chrono::microseconds kYieldingQueueTime{200};
  static constexpr std::uint64_t kMinBytes = 8 * kMiB;
  static constexpr std::uint64_t kMaxBytes = 64 * kMiB;

  void resize() {
    const auto bytes_in = [&](Duration time) {
      return static_cast<std::uint64_t>(bytes_per_ns_ * static_cast<double>(time.count()));
    };
    limit_ = std::clamp(bytes_in(std::max<Duration>(kQueueTime, 4 * idle_latency_)), kMinBytes,
                        kMaxBytes);
    yielding_limit_ =
        std::clamp(bytes_in(std::max<Duration>(kYieldingQueueTime, 2 * idle_latency_)),
                   2 * kYieldingParcelBytes, kMaxBytes);
  }

  std::uint64_t limit_ = kMaxBytes;
  std::uint64_t yielding_limit_ = 2 * kYieldingParcelBytes;
  double bytes_per_ns_ = 0;
  Duration idle_latency_{};

  /// The sample that is being taken.
  Clock::time_point since_;
  std::uint64_t bytes_ = 0;
  std::uint64_t parcels_ = 0;
  bool held_back_ = false;
};

}  // namespace headrace::detail
