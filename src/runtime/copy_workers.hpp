#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/work_queue.hpp"

namespace headrace::detail {

/// Runs parcels that only copy to or from the page cache. That takes CPU time and no waiting, so it
/// is spread over threads, which start on demand. Any thread may call it.
class CopyWorkers final : public Waiter {
 public:
  CopyWorkers(unsigned limit, int numa_node) : limit_(limit), numa_node_(numa_node) {}
  CopyWorkers(const CopyWorkers&) = delete;
  CopyWorkers& operator=(const CopyWorkers&) = delete;
  ~CopyWorkers() { stop(); }

  unsigned limit() const { return limit_; }

  /// Queues a parcel, and the rest of its job if `with_job`.
  void post(ParcelPtr parcel, bool with_job);

  /// Runs a parcel on the calling thread, unless that would have to wait.
  void run_here(ParcelPtr parcel);

  void poke() override;

  /// Ends the queued parcels whose batch was stopped.
  void sweep();

  /// Ends the threads. No parcel may be left.
  void stop();

 private:
  void work();
  ParcelPtr take(bool block);
  ParcelPtr take_with_chunk(bool block);
  void call(unsigned threads, std::unique_lock<std::mutex>& lock);

  const unsigned limit_;
  const int numa_node_;

  std::mutex mutex_;
  std::condition_variable woken_;
  WorkQueue queue_;
  std::vector<std::thread> threads_;
  /// Sleeping threads that have not been called for, and calls that no thread has answered yet.
  unsigned idle_ = 0;
  unsigned calls_ = 0;
  /// The priorities for which the pool had no chunk, and has not poked since.
  WorkQueue::Priorities starved_;
  std::atomic<std::uint64_t> pokes_ = 0;
  bool stopping_ = false;
};

}  // namespace headrace::detail
