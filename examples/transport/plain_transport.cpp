#include "plain_transport.hpp"

#include <cerrno>
#include <condition_variable>
#include <mutex>

namespace example {
namespace {

using headrace::Slice;

/// A slice that has not been started.
struct Queued {
  Slice* slice;
  const headrace::SubBatch* owner;
  bool canceled = false;
};

/// One batch's share of a channel. It lets a cancel find that batch's slices, and no others.
class PlainSubBatch final : public headrace::SubBatch {
 public:
  explicit PlainSubBatch(std::vector<Queued>& queue) : queue_(queue) {}

  void submit(Slice& slice) noexcept override { queue_.push_back({&slice, this}); }

  void cancel() noexcept override {
    for (Queued& queued : queue_) queued.canceled |= queued.owner == this;
  }

 private:
  std::vector<Queued>& queue_;
};

/// One thread calls it at a time, so only `wake` needs a lock.
class PlainChannel final : public headrace::Channel {
 public:
  PlainChannel(unsigned depth, const std::atomic<bool>& unplugged) : unplugged_(unplugged) {
    queue_.reserve(depth);  // So that `submit` cannot fail.
  }

  std::unique_ptr<headrace::SubBatch> allocate() override {
    return std::make_unique<PlainSubBatch>(queue_);
  }

  void poll(std::vector<Slice*>& ended, Timeout timeout) noexcept override {
    if (queue_.empty()) return sleep(timeout);
    for (const Queued& queued : queue_) {
      queued.slice->result = queued.canceled ? -ECANCELED : move(*queued.slice);
      ended.push_back(queued.slice);  // From here on, its memory may be freed.
    }
    queue_.clear();
  }

  void wake() noexcept override {
    const std::lock_guard lock(mutex_);
    woken_ = true;
    changed_.notify_one();
  }

 private:
  /// The runtime sends the rest of a short transfer again.
  std::int64_t move(Slice& slice) const {
    if (unplugged_) {
      slice.own_fault = "the adapter is unplugged";  // So another transport is tried.
      return -ENODEV;
    }
    const auto call = slice.op == headrace::Op::read ? ::preadv : ::pwritev;
    const ssize_t moved =
        call(slice.fd(), slice.memory.data(), static_cast<int>(slice.memory.size()),
             static_cast<off_t>(slice.offset));
    return moved < 0 ? -errno : moved;
  }

  void sleep(Timeout timeout) {
    constexpr std::chrono::nanoseconds kLongest = std::chrono::hours(1);  // It may return early.
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::min(timeout.value_or(kLongest), kLongest), [&] { return woken_; });
    woken_ = false;
  }

  const std::atomic<bool>& unplugged_;
  std::vector<Queued> queue_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
};

}  // namespace

std::optional<std::string> PlainTransport::declines(const headrace::SegmentFacts& segment) const {
  if (segment.kind != headrace::SegmentKind::file) return "it serves only files";
  return std::nullopt;
}

std::unique_ptr<headrace::Channel> PlainTransport::open_channel(
    const headrace::ChannelOptions& options) {
  return std::make_unique<PlainChannel>(options.depth, unplugged_);
}

}  // namespace example
