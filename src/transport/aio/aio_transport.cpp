#include "transport/aio/aio_transport.hpp"

#include <libaio.h>
#include <poll.h>

#include <array>

#include "base/clock.hpp"
#include "base/event_fd.hpp"
#include "transport/backlog.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

class AioChannel final : public KernelChannel {
 public:
  explicit AioChannel(const ChannelOptions& options) {
    int status = ::io_setup(static_cast<int>(options.depth) + 1, &context_);
    if (status < 0) throw Error::from_errno(-status, "io_setup");
    status = listen_for_wake();
    if (status < 0) {
      ::io_destroy(context_);
      throw Error::from_errno(-status, "io_submit");
    }
  }
  AioChannel(const AioChannel&) = delete;
  AioChannel& operator=(const AioChannel&) = delete;
  ~AioChannel() override { ::io_destroy(context_); }

  void wake() noexcept override { wake_.signal(); }

 private:
  static constexpr std::size_t kBlocksPerCall = 64;

  void exchange(Backlog& backlog, std::vector<Slice*>& ended, Timeout timeout) override {
    const std::size_t ended_before = ended.size();
    if (!listening_) listen_for_wake();
    while (!backlog.empty() && send(backlog, ended)) {
    }
    if (!backlog.empty() || !listening_) timeout = std::min<Duration>(timeout.value_or(1ms), 1ms);
    if (ended.size() > ended_before) timeout = 0ns;

    timespec limit = to_timespec(timeout.value_or(0ns));
    const int count = ::io_getevents(context_, timeout == 0ns ? 0 : 1, std::ssize(events_),
                                     events_.data(), timeout ? &limit : nullptr);
    for (const io_event& event : std::span(events_).first(std::max(count, 0))) {
      if (auto* slice = static_cast<Slice*>(event.data)) {
        slice->result = static_cast<long>(event.res);
        ended.push_back(slice);
      } else {
        wake_.clear();
        listening_ = false;
      }
    }
  }

  /// False if the kernel has no room now. It copies the control blocks during the call.
  bool send(Backlog& backlog, std::vector<Slice*>& ended) {
    std::array<iocb*, kBlocksPerCall> list;
    const std::size_t count = std::min(backlog.size(), kBlocksPerCall);
    for (std::size_t i = 0; i < count; ++i) list[i] = &prepare(backlog[i], blocks_[i]);
    const int taken = ::io_submit(context_, static_cast<long>(count), list.data());
    if (taken == -EAGAIN) return false;
    if (taken < 0) {  // The error is that of the first block.
      ended.push_back(&backlog.pop());
      ended.back()->result = taken;
    }
    for (int i = 0; i < taken; ++i) backlog.pop();
    return true;
  }

  static iocb& prepare(Slice& slice, iocb& block) {
    (slice.op == Op::read ? ::io_prep_preadv : ::io_prep_pwritev)(
        &block, slice.fd(), slice.memory.data(), static_cast<int>(slice.memory.size()),
        static_cast<long long>(slice.offset));
    block.data = &slice;
    return block;
  }

  int listen_for_wake() {
    ::io_prep_poll(&wake_block_, wake_.get(), POLLIN);
    iocb* block = &wake_block_;
    const int status = ::io_submit(context_, 1, &block);
    listening_ = status == 1;
    return status;
  }

  EventFd wake_;
  io_context_t context_{};
  iocb wake_block_{};
  bool listening_ = false;
  std::array<iocb, kBlocksPerCall> blocks_{};
  std::array<io_event, 256> events_{};
};

class AioTransport final : public Transport {
 public:
  std::string_view name() const override { return "aio"; }

  std::optional<Obstacle> probe() const override {
    try {
      const AioChannel channel({});
      return std::nullopt;
    } catch (const Error& error) {
      return Obstacle{error.what(),
                      "allow io_setup, io_submit and io_getevents in the container's seccomp "
                      "profile, or raise the sysctl fs.aio-max-nr"};
    }
  }

  std::optional<std::string> declines(const SegmentFacts& segment) const override {
    if (!segment.buffers_reads) return std::nullopt;
    return "its reads go through the page cache, and AIO would do them one at a time";
  }

  /// `io_submit` blocks for as long as a stalled device's queue is full.
  bool registers_memory() const override { return false; }

  std::unique_ptr<Channel> open_channel(const ChannelOptions& options) override {
    return std::make_unique<AioChannel>(options);
  }
};

}  // namespace

std::shared_ptr<Transport> make_aio_transport() { return std::make_shared<AioTransport>(); }

}  // namespace headrace::detail
