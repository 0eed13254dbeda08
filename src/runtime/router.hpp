#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "headrace/engine.hpp"
#include "runtime/device_lanes.hpp"
#include "segment/storage.hpp"

namespace headrace::detail {

struct Route {
  DeviceLanes* lanes = nullptr;
  std::uint8_t transport = 0;
  std::vector<RouteChoice> choices;
};

/// Picks the transport for each segment, and owns the lanes. Any thread may call it.
class Router {
 public:
  /// Throws for an unknown name, or if none of the allowed transports works here.
  explicit Router(const EngineOptions& options);

  std::string_view transport_name(std::uint8_t index) const { return transports_[index]->name(); }

  /// The best transport that serves the segment and can open a channel. Throws `unsupported`, with
  /// each one's reason, if there is none.
  Route route(const StorageFacts& segment);

  /// Tell all channels, present and future, of host memory that is used often.
  DeviceLanes::Pending add_memory(std::span<std::byte> memory);
  DeviceLanes::Pending remove_memory(std::span<std::byte> memory);

  /// Stops the lanes, which must be empty.
  void stop();

 private:
  DeviceLanes& lanes_for(std::uint8_t transport, std::uint64_t queue_id);

  std::vector<std::shared_ptr<Transport>> transports_;

  std::mutex mutex_;
  std::map<std::pair<std::uint8_t, std::uint64_t>, DeviceLanes> lanes_;
  std::vector<std::span<std::byte>> memory_;
};

}  // namespace headrace::detail
