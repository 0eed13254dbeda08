#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/device_lanes.hpp"

namespace headrace::detail {

/// Owns an engine's lanes. Any thread may call it.
class LaneRegistry {
 public:
  /// Throws `Error` if they are new and the transport cannot open a channel.
  DeviceLanes& lanes_for(Transport& transport, std::uint64_t queue_id);

  /// Tell all channels, present and future, of host memory that is used often.
  DeviceLanes::Pending add_memory(std::span<std::byte> memory);
  DeviceLanes::Pending remove_memory(std::span<std::byte> memory);

  /// Stops the lanes, which must be empty.
  void stop();

 private:
  std::mutex mutex_;
  std::map<std::uint64_t, Urgency> urgency_;
  std::map<std::pair<Transport*, std::uint64_t>, DeviceLanes> lanes_;
  std::vector<std::span<std::byte>> memory_;
};

}  // namespace headrace::detail
