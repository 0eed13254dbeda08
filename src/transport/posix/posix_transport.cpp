#include "transport/posix/posix_transport.hpp"

#include <condition_variable>
#include <mutex>

#include "base/blocking_io.hpp"
#include "base/threads.hpp"
#include "transport/backlog.hpp"

namespace headrace::detail {
namespace {

/// The threads wait for the device, so their number follows the queue depth, not the CPUs.
constexpr std::size_t kMaxThreads = 64;

class PosixChannel final : public Channel {
 public:
  PosixChannel() { add_thread(); }
  PosixChannel(const PosixChannel&) = delete;
  PosixChannel& operator=(const PosixChannel&) = delete;

  ~PosixChannel() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::unique_ptr<SubBatch> allocate() override {
    return std::make_unique<BacklogSubBatch<PosixChannel>>(*this);
  }

  void submit(Slice& slice, const SubBatch& owner) {
    std::unique_lock lock(mutex_);
    backlog_.push(slice, owner);
    const bool all_busy = backlog_.size() + moving_ > threads_.size();
    lock.unlock();
    has_work_.notify_one();
    try {
      if (all_busy && threads_.size() < kMaxThreads) add_thread();
    } catch (const Error&) {
      // The threads that exist will get to it.
    }
  }

  void cancel(const SubBatch& owner) {
    const std::lock_guard lock(mutex_);
    backlog_.cancel(owner, ended_);
  }

  void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept override {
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

  void wake() noexcept override {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    has_news_.notify_one();
  }

 private:
  void add_thread() {
    threads_.push_back(start_thread("headrace-posix", [this] { work(); }));
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [this] { return stopping_ || !backlog_.empty(); });
      if (stopping_) return;
      Slice& slice = backlog_.pop();
      ++moving_;
      lock.unlock();
      move_blocking(slice, slice.fd());
      lock.lock();
      --moving_;
      ended_.push_back(&slice);
      has_news_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_news_;
  Backlog backlog_;
  std::size_t moving_ = 0;
  std::vector<Slice*> ended_;
  bool woken_ = false;
  bool stopping_ = false;
  /// Touched only by the channel's caller.
  std::vector<std::thread> threads_;
};

class PosixTransport final : public Transport {
 public:
  std::string_view name() const override { return "posix"; }

  std::optional<Obstacle> probe() const override { return std::nullopt; }

  std::optional<std::string> declines(const SegmentFacts& /*segment*/) const override {
    return std::nullopt;
  }

  std::unique_ptr<Channel> open_channel(const ChannelOptions& /*options*/) override {
    return std::make_unique<PosixChannel>();
  }
};

}  // namespace

std::shared_ptr<Transport> make_posix_transport() { return std::make_shared<PosixTransport>(); }

}  // namespace headrace::detail
