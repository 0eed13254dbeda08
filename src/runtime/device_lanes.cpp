#include "runtime/device_lanes.hpp"

#include <algorithm>

#include "base/threads.hpp"
#include "runtime/lane.hpp"

namespace headrace::detail {

DeviceLanes::DeviceLanes(Transport& transport, Urgency& urgency)
    : transport_(transport), urgency_(urgency) {
  bulk_ = lanes_.emplace_back(std::make_unique<Lane>(transport, Lane::Kind::bulk, urgency)).get();
}

DeviceLanes::~DeviceLanes() = default;

Lane* DeviceLanes::express() {
  std::atomic<Lane*>& slot = express_[thread_number() % kExpressLanes];
  if (Lane* lane = slot.load(std::memory_order_acquire)) return lane;

  const std::lock_guard lock(mutex_);
  if (slot != nullptr || full_) return slot;
  try {
    lanes_.push_back(std::make_unique<Lane>(transport_, Lane::Kind::express, urgency_));
  } catch (const Error&) {
    full_ = true;
    return nullptr;
  }
  lanes_.back()
      ->call([this](Channel& channel) {
        for (const std::span memory : memory_) channel.add_memory(memory);
      })
      .wait();
  return slot = lanes_.back().get();
}

void DeviceLanes::poke() {
  const std::lock_guard lock(mutex_);
  for (const auto& lane : lanes_) lane->poke();
}

void DeviceLanes::forget(const SegmentFacts& segment) {
  Pending pending;
  {
    const std::lock_guard lock(mutex_);
    call_all([&segment](Channel& channel) { channel.forget(segment); }, pending);
  }
  wait_for_all(pending);
}

void DeviceLanes::add_memory(std::span<std::byte> memory, Pending& pending) {
  if (!transport_.registers_memory()) return;
  const std::lock_guard lock(mutex_);
  memory_.push_back(memory);
  call_all([memory](Channel& channel) { channel.add_memory(memory); }, pending);
}

void DeviceLanes::remove_memory(std::span<std::byte> memory, Pending& pending) {
  if (!transport_.registers_memory()) return;
  const std::lock_guard lock(mutex_);
  erase_memory(memory_, memory);
  call_all([memory](Channel& channel) { channel.remove_memory(memory); }, pending);
}

void DeviceLanes::stop() {
  std::unique_lock lock(mutex_);
  full_ = true;
  lock.unlock();
  for (const auto& lane : lanes_) lane->stop();
}

void DeviceLanes::call_all(const std::function<void(Channel&)>& command, Pending& pending) {
  for (const auto& lane : lanes_) pending.push_back(lane->call(command));
}

void wait_for_all(const DeviceLanes::Pending& pending) {
  for (const std::future<void>& each : pending) each.wait();
}

void erase_memory(std::vector<std::span<std::byte>>& list, std::span<std::byte> memory) {
  const auto found = std::find_if(list.begin(), list.end(), [&](std::span<std::byte> each) {
    return each.data() == memory.data() && each.size() == memory.size();
  });
  if (found != list.end()) list.erase(found);
}

}  // namespace headrace::detail
