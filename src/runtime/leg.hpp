#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "observe/meter.hpp"
#include "runtime/device_lanes.hpp"
#include "segment/storage.hpp"

namespace headrace::detail {

class Runtime;

/// One transport as one segment uses it. Any thread may call it.
class Leg {
 public:
  Leg(Runtime& runtime, const StorageFacts& segment, std::uint8_t index);

  Transport& transport() const { return transport_; }
  /// Among the engine's transports.
  std::uint8_t index() const { return index_; }
  /// Direct I/O covers whole units of this many bytes.
  std::uint32_t unit(Op op) const {
    return std::max(alignment_, op == Op::read ? segment_.alignment : segment_.write_unit);
  }
  /// Null if metrics are off.
  Meter* meter() const { return meter_.get(); }

  /// Null until `open` has succeeded.
  DeviceLanes* lanes() const { return lanes_.load(std::memory_order_acquire); }
  /// Gives why not, if the transport can open no channel.
  std::optional<std::string> open();

  /// Asks the transport, unless it has given a verdict already.
  DirectPath examine(int device, bool thorough);
  /// The verdict so far.
  DirectPath path() const;

  /// Whether it is open and not resting. After a rest it is simply used again.
  bool ready() {
    return (lanes() != nullptr && strikes_.load(std::memory_order_relaxed) == 0) || ready_again();
  }
  /// Starts a rest, which is twice as long as the last unless something has worked since.
  void rest(const std::string& why);
  void worked() {
    if (strikes_.load(std::memory_order_relaxed) != 0) recover();
  }
  /// Why it is resting, if it is.
  std::optional<std::string> resting() const;

  /// The segment has nothing in flight, and is about to be closed.
  void close();

 private:
  bool ready_again();
  void recover();

  Runtime& runtime_;
  const StorageFacts& segment_;
  Transport& transport_;
  const std::uint8_t index_;
  const std::uint32_t alignment_;
  const std::shared_ptr<Meter> meter_;
  std::atomic<DeviceLanes*> lanes_ = nullptr;

  /// Its own lock, because a probe is slow.
  mutable std::mutex examining_;
  DirectPath path_;

  mutable std::mutex mutex_;
  std::atomic<unsigned> strikes_ = 0;
  Clock::time_point rested_at_;
  std::string trouble_;
};

}  // namespace headrace::detail
