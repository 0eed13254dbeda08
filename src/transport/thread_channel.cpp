#include "transport/thread_channel.hpp"

#include "base/threads.hpp"

namespace headrace::detail {

ThreadChannel::ThreadChannel(Crew crew) : crew_(std::move(crew)) { add_thread(); }

ThreadChannel::~ThreadChannel() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadChannel::submit(Slice& slice, const SubBatch& owner) {
  std::unique_lock lock(mutex_);
  backlog_.push(slice, owner);
  const bool all_busy = backlog_.size() + busy_threads_ > threads_.size();
  lock.unlock();
  has_work_.notify_one();
  try {
    if (all_busy && threads_.size() < crew_.max_threads) add_thread();
  } catch (const Error&) {
    // The threads that exist will get to it.
  }
}

void ThreadChannel::cancel(const SubBatch& owner) {
  const std::lock_guard lock(mutex_);
  backlog_.cancel(owner, ended_);
}

void ThreadChannel::poll(std::vector<Slice*>& ended, Timeout timeout) noexcept {
  std::unique_lock lock(mutex_);
  const auto ready = [this] { return woken_ || !ended_.empty(); };
  if (!timeout) {
    has_news_.wait(lock, ready);
  } else if (timeout->count() > 0) {
    has_news_.wait_for(lock, *timeout, ready);
  }
  woken_ = false;
  ended.insert(ended.end(), ended_.begin(), ended_.end());
  ended_.clear();
}

void ThreadChannel::wake() noexcept {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  has_news_.notify_one();
}

void ThreadChannel::add_thread() {
  threads_.push_back(start_thread(crew_.thread_name, [this] { work(); }));
}

void ThreadChannel::work() {
  std::vector<Slice*> group;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return stopping_ || !backlog_.empty(); });
    if (stopping_) return;
    take(group);
    ++busy_threads_;
    lock.unlock();
    crew_.move(group);
    lock.lock();
    --busy_threads_;
    ended_.insert(ended_.end(), group.begin(), group.end());
    has_news_.notify_one();
  }
}

void ThreadChannel::take(std::vector<Slice*>& group) {
  const auto is_small = [this](const Slice& slice) {
    return slice.memory.size() == 1 && slice.memory[0].iov_len <= crew_.small_bytes;
  };
  const std::size_t share =
      std::min(backlog_.size() / (crew_.max_threads - busy_threads_), crew_.max_group);
  group.assign(1, &backlog_.pop());
  while (group.size() < share && is_small(*group[0]) && is_small(backlog_[0])) {
    group.push_back(&backlog_.pop());
  }
}

}  // namespace headrace::detail
