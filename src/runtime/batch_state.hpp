#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "base/event_fd.hpp"
#include "base/task_thread.hpp"
#include "runtime/job.hpp"

namespace headrace::detail {

class Lane;
class Runtime;

using ErrorRef = std::shared_ptr<const Error>;

/// A batch's requests, and the sum of what has become of them.
///
/// Progress is counted in bytes: the batch ends when each one has been settled as moved or lost.
/// Success writes nothing for each request; only a loss does.
class BatchState : public std::enable_shared_from_this<BatchState> {
 public:
  /// How far a batch has come. `enqueued` means that only copies to accelerators are left.
  enum Stage : std::uint32_t { enqueued = 1, ended = 2 };

  BatchState(std::shared_ptr<Runtime> runtime, const BatchOptions& options);

  Runtime& runtime() const { return *runtime_; }
  Priority priority() const { return priority_; }

  /// Filled in before `arm`, and constant from then on.
  Table<Entry> entries;
  /// Of the addresses of the requests that are not empty.
  Survey in_memory;
  std::forward_list<Job> jobs;
  /// The lane that a waiter should drive, if the batch was issued on the caller's thread.
  Lane* express_lane = nullptr;
  /// Set only where metrics or a trace need it, before a job's `timing` says so.
  Clock::time_point submitted;
  /// Only for a trace: when it had been checked, and when its streams had caught up.
  Clock::time_point checked;
  Clock::time_point released;
  std::uint64_t number = 0;
  /// Belongs to the handle.
  std::shared_ptr<const void> keep_alive;

  /// Null unless there is exactly one.
  const Job* only_job() const {
    return !jobs.empty() && std::next(jobs.begin()) == jobs.end() ? &jobs.front() : nullptr;
  }

  /// Starts the count, and the clock of the deadline.
  void arm(std::optional<Duration> deadline);

  /// Records that bytes of a request will not be moved. They must still be settled.
  void lose(const Job& job, std::uint32_t request, std::uint64_t bytes, const ErrorRef& error);

  /// Every byte is reported to each of these once, and to `mark_enqueued` first.
  void mark_enqueued(std::uint64_t bytes);
  void settle(Job& job, std::uint64_t bytes);

  /// Fails all that has not been sent. The first reason stands.
  void stop(const Error& reason);
  bool stopped() const { return stopped_.load(std::memory_order_acquire); }
  /// Only once `stopped`.
  const ErrorRef& stop_reason() const { return stop_reason_; }

  bool reached(Stage stage) const { return (stage_.load(std::memory_order_acquire) & stage) != 0; }

  /// False if the time runs out first.
  bool await(Stage stage, Clock::time_point until);

  void on_done(std::function<void()> callback);
  int fd();

  /// The first error so far, or null. A failure of I/O comes before a cancel or a deadline.
  ErrorRef first_error();

  /// Only once the batch has ended.
  Result result(std::size_t index) const;

 private:
  struct Loss {
    ErrorRef error;
    std::uint64_t bytes = 0;
  };

  void lose_locked(const Job& job, std::uint32_t request, std::uint64_t bytes,
                   const ErrorRef& error);
  void abandon(Job& job);
  void finish();
  void post_callback(std::function<void()> callback);

  std::shared_ptr<Runtime> runtime_;
  Priority priority_;

  std::atomic<std::uint32_t> stage_ = 0;
  std::atomic<std::uint64_t> unenqueued_bytes_ = 0;
  std::atomic<std::size_t> unsettled_jobs_ = 0;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  ErrorRef stop_reason_;
  /// Empty until something fails, and then one for each request.
  std::vector<Loss> losses_;
  std::vector<std::function<void()>> callbacks_;
  std::optional<EventFd> event_;
  std::optional<TaskThread::Ticket> deadline_;
};

}  // namespace headrace::detail
