#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "headrace/transport.hpp"
#include "runtime/urgency.hpp"

namespace headrace::detail {

class Lane;

/// The lanes to one device through one transport: a bulk lane, since one ring fills a drive, and a
/// few express lanes that are opened as threads need them. Any thread may call it.
class DeviceLanes {
 public:
  using Pending = std::vector<std::future<void>>;

  /// Throws `Error` if the transport cannot open a channel.
  DeviceLanes(Transport& transport, Urgency& urgency);
  DeviceLanes(const DeviceLanes&) = delete;
  DeviceLanes& operator=(const DeviceLanes&) = delete;
  ~DeviceLanes();

  /// The device's, which all transports share.
  Urgency& urgency() const { return urgency_; }

  Lane& bulk() const { return *bulk_; }

  /// The calling thread's express lane. Null if the system has no room for it.
  Lane* express();

  void poke();

  /// Returns once no channel refers to the segment.
  void forget(const SegmentFacts& segment);

  /// Tell every channel, also those that are opened later. `pending` is for waiting until they
  /// know.
  void add_memory(std::span<std::byte> memory, Pending& pending);
  void remove_memory(std::span<std::byte> memory, Pending& pending);

  void stop();

 private:
  static constexpr std::size_t kExpressLanes = 8;

  void call_all(const std::function<void(Channel&)>& command, Pending& pending);

  Transport& transport_;
  Urgency& urgency_;
  Lane* bulk_;
  std::array<std::atomic<Lane*>, kExpressLanes> express_{};

  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<std::span<std::byte>> memory_;
  bool full_ = false;
};

void wait_for_all(const DeviceLanes::Pending& pending);

/// Removes one occurrence.
void erase_memory(std::vector<std::span<std::byte>>& list, std::span<std::byte> memory);

}  // namespace headrace::detail
