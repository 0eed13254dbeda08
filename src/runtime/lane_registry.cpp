#include "runtime/lane_registry.hpp"

namespace headrace::detail {

DeviceLanes& LaneRegistry::lanes_for(Transport& transport, std::uint64_t queue_id) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] =
      lanes_.try_emplace({&transport, queue_id}, transport, urgency_[queue_id]);
  DeviceLanes::Pending pending;
  if (is_new) {
    for (const std::span memory : memory_) place->second.add_memory(memory, pending);
  }
  return place->second;
}

DeviceLanes::Pending LaneRegistry::add_memory(std::span<std::byte> memory) {
  DeviceLanes::Pending pending;
  const std::lock_guard lock(mutex_);
  memory_.push_back(memory);
  for (auto& [key, lanes] : lanes_) lanes.add_memory(memory, pending);
  return pending;
}

DeviceLanes::Pending LaneRegistry::remove_memory(std::span<std::byte> memory) {
  DeviceLanes::Pending pending;
  const std::lock_guard lock(mutex_);
  erase_memory(memory_, memory);
  for (auto& [key, lanes] : lanes_) lanes.remove_memory(memory, pending);
  return pending;
}

void LaneRegistry::stop() {
  for (auto& [key, lanes] : lanes_) lanes.stop();
}

}  // namespace headrace::detail
