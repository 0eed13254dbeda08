#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "support/fake_accelerator.hpp"

namespace headrace::test {

/// The state behind a `FakeAccelerator`, and the thread that runs its queues.
class FakeMachine {
 public:
  static constexpr int kDevices = 2;

  struct Queue;

  /// The work that was on a queue at one time.
  struct Mark {
    const Queue* queue = nullptr;
    std::uint64_t count = 0;

    bool reached() const { return queue == nullptr || queue->done >= count; }
  };

  struct Task {
    std::function<void()> run;
    Mark after{};
  };

  struct Queue {
    int device = 0;
    bool blocked = false;
    bool capturing = false;
    std::deque<Task> tasks{};
    std::uint64_t done = 0;

    Mark mark() const { return {this, done + tasks.size()}; }
  };

  FakeMachine();
  ~FakeMachine();

  /// Calls `action` under the lock, and then lets all who wait look again.
  template <typename Action>
  auto change(Action action) {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
    return action();
  }
  template <typename Question>
  auto ask(Question question) {
    const std::lock_guard lock(mutex_);
    return question();
  }
  void await(Mark mark);

  FakeMemory allocate(std::size_t size, int device);
  MemoryRange locate(const void* address);
  /// The shadow of an address on a device, and any other address as it is.
  std::byte* reachable(const std::byte* address);

  // The rest is for use within `change` and `ask`.
  Queue& add_queue(int device) { return queues_.emplace_back(Queue{device}); }
  Queue& copy_queue(int device, Op op) {
    return queues_[(op == Op::read ? 1 : 2) * kDevices + device];
  }
  Queue& queue_of(Stream stream, int device = 0) {
    return stream.handle == nullptr ? queues_[device] : *static_cast<Queue*>(stream.handle);
  }

  FakeAccelerator::Fault fault = FakeAccelerator::Fault::none;
  FakeAccelerator::Counts counts;

 private:
  Queue* next_runnable();
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// Default streams, then copies out of chunks, then copies into them, then made streams.
  std::deque<Queue> queues_;
  std::size_t turn_ = 0;
  std::shared_ptr<std::byte> arena_;
  std::shared_ptr<std::byte> shadow_;
  std::vector<MemoryRange> allocations_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace headrace::test
