#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "transport/backlog.hpp"

namespace headrace::detail {

/// A channel for calls that block. Its threads start on demand.
class ThreadChannel final : public Channel {
 public:
  struct Crew {
    const char* thread_name;
    std::size_t max_threads;
    /// Moves slices, and sets their results.
    std::function<void(std::span<Slice* const>)> move;
    /// When all threads have work, each takes up to this many small slices at once.
    std::size_t max_group = 1;
    std::size_t small_bytes = 0;
  };

  explicit ThreadChannel(Crew crew);
  ThreadChannel(const ThreadChannel&) = delete;
  ThreadChannel& operator=(const ThreadChannel&) = delete;
  ~ThreadChannel() override;

  std::unique_ptr<SubBatch> allocate() override {
    return std::make_unique<BacklogSubBatch<ThreadChannel>>(*this);
  }

  void submit(Slice& slice, const SubBatch& owner);
  void cancel(const SubBatch& owner);
  void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept override;
  void wake() noexcept override;

 private:
  void add_thread();
  void work();
  void take(std::vector<Slice*>& group);

  const Crew crew_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_news_;
  Backlog backlog_;
  std::size_t busy_threads_ = 0;
  std::vector<Slice*> ended_;
  bool woken_ = false;
  bool stopping_ = false;
  /// Touched only by the channel's caller.
  std::vector<std::thread> threads_;
};

}  // namespace headrace::detail
