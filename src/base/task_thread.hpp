#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.hpp"

namespace headrace::detail {

/// A thread that runs tasks one at a time, each when it is due. It starts with the first task.
class TaskThread {
 public:
  using Task = std::function<void()>;
  using Ticket = std::pair<Clock::time_point, std::uint64_t>;

  explicit TaskThread(const char* name) : name_(name) {}
  TaskThread(const TaskThread&) = delete;
  TaskThread& operator=(const TaskThread&) = delete;
  ~TaskThread() { stop(); }

  /// Starts the thread now, so that a later `post` cannot fail.
  void start();

  /// After `stop`, it runs the task at once on the calling thread.
  Ticket post(Task task, Clock::time_point due = {});

  /// Drops a task, unless it has begun.
  void withdraw(const Ticket& ticket);

  /// Runs the remaining tasks, due or not, and ends the thread. A task may call it.
  void stop();

 private:
  /// Shared with the thread, which outlives this object if one of its own tasks stops it.
  struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<Ticket, Task> tasks;
    std::uint64_t posted = 0;
    /// When the thread will look at the tasks again without being told to.
    Clock::time_point alarm{};
    bool stopping = false;

    void run();
  };

  void start_locked();

  const char* name_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::thread thread_;
};

}  // namespace headrace::detail
