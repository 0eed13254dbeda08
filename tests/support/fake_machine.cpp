#include "support/fake_machine.hpp"

#include <limits>
#include <stdexcept>

#include "headrace/size.hpp"
#include "support/mapping.hpp"

namespace headrace::test {
namespace {

constexpr std::size_t kArenaBytes = 512 * kMiB;
constexpr std::size_t kPage = 4096;

std::uintptr_t number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

}  // namespace

FakeMachine::FakeMachine()
    : arena_(map_pages(kArenaBytes, PROT_NONE)), shadow_(map_pages(kArenaBytes)) {
  for (int i = 0; i < 3 * kDevices; ++i) add_queue(i % kDevices);
  thread_ = std::thread([this] { run(); });
}

FakeMachine::~FakeMachine() {
  change([&] { stopping_ = true; });
  thread_.join();
}

void FakeMachine::await(Mark mark) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return mark.reached(); });
}

FakeMemory FakeMachine::allocate(std::size_t size, int device) {
  const std::lock_guard lock(mutex_);
  const std::uintptr_t arena = number(arena_.get());
  // A gap that is nobody's follows each allocation.
  const std::size_t used = allocations_.empty() ? 0 : allocations_.back().end - arena;
  const std::size_t offset = (used / kPage + 2) * kPage;
  if (offset + size > kArenaBytes) throw std::length_error("the fake accelerator is full");
  allocations_.push_back({arena + offset, arena + offset + size, device});
  return {arena_.get() + offset, {shadow_.get() + offset, size}};
}

MemoryRange FakeMachine::locate(const void* address) {
  const std::lock_guard lock(mutex_);
  const std::uintptr_t at = number(address);
  const std::uintptr_t arena = number(arena_.get());
  if (at < arena) return {0, arena};
  if (at >= arena + kArenaBytes) {
    return {arena + kArenaBytes, std::numeric_limits<std::uintptr_t>::max()};
  }
  for (const MemoryRange& allocation : allocations_) {
    if (at >= allocation.begin && at < allocation.end) return allocation;
  }
  return {at, at + 1};
}

std::byte* FakeMachine::reachable(const std::byte* address) {
  const std::uintptr_t offset = number(address) - number(arena_.get());
  return offset < kArenaBytes ? shadow_.get() + offset : const_cast<std::byte*>(address);
}

FakeMachine::Queue* FakeMachine::next_runnable() {
  for (std::size_t left = queues_.size(); left > 0; --left) {
    Queue& queue = queues_[turn_++ % queues_.size()];
    if (!queue.blocked && !queue.tasks.empty() && queue.tasks.front().after.reached())
      return &queue;
  }
  return nullptr;
}

void FakeMachine::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    Queue* const queue = next_runnable();
    if (queue == nullptr) {
      changed_.wait(lock);
      continue;
    }
    const std::function<void()> task = std::move(queue->tasks.front().run);
    lock.unlock();
    // Long enough that a caller who does not wait for the work gets ahead of it.
    std::this_thread::sleep_for(std::chrono::microseconds(30));
    task();
    lock.lock();
    queue->tasks.pop_front();
    ++queue->done;
    changed_.notify_all();
  }
}

}  // namespace headrace::test
