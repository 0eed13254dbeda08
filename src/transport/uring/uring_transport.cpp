#include "transport/uring/uring_transport.hpp"

#include <poll.h>

#include "base/clock.hpp"
#include "base/event_fd.hpp"
#include "transport/backlog.hpp"
#include "transport/uring/ring.hpp"

namespace headrace::detail {
namespace {

using namespace std::chrono_literals;

class UringChannel final : public KernelChannel {
 public:
  explicit UringChannel(const ChannelOptions& options) : ring_(options) {
    listen_for_wake();
    const int status = ::io_uring_submit(ring_.get());
    if (status < 0) throw Error::from_errno(-status, "io_uring_enter");
  }

  void wake() noexcept override { wake_.signal(); }

  void forget(const SegmentFacts& segment) noexcept override {
    ring_.remove_file(segment.direct_fd);
    ring_.remove_file(segment.buffered_fd);
    ring_.remove_file(segment.claim_fd);
  }

  void add_memory(std::span<std::byte> memory) noexcept override { ring_.add_buffer(memory); }
  void remove_memory(std::span<std::byte> memory) noexcept override { ring_.remove_buffer(memory); }

 private:
  void exchange(Backlog& backlog, std::vector<Slice*>& ended, Timeout timeout) override {
    io_uring* ring = ring_.get();
    if (!listening_) listen_for_wake();
    while (!backlog.empty()) {
      if (::io_uring_sq_space_left(ring) == 0 && ::io_uring_submit(ring) <= 0) {
        timeout = std::min<Duration>(timeout.value_or(1ms), 1ms);  // The kernel is short of memory.
        break;
      }
      prepare(backlog.pop(), ::io_uring_get_sqe(ring));
    }

    // An error here is an interruption, a timeout or a shortage: what was not taken stays queued.
    io_uring_cqe* completion = nullptr;
    if (timeout == 0ns || ::io_uring_cq_ready(ring) > 0) {
      ::io_uring_submit(ring);
    } else if (timeout) {
      const timespec limit = to_timespec(*timeout);
      __kernel_timespec kernel_limit{limit.tv_sec, limit.tv_nsec};
      ::io_uring_submit_and_wait_timeout(ring, &completion, 1, &kernel_limit, nullptr);
    } else {
      ::io_uring_submit_and_wait(ring, 1);
    }
    reap(ended);
  }

  void prepare(Slice& slice, io_uring_sqe* entry) {
    const bool read = slice.op == Op::read;
    // A ring lets go of its files only after its last request, even if the process is killed.
    if (!read && slice.segment->claim_fd >= 0) ring_.file_index(slice.segment->claim_fd);
    const std::optional<int> file = ring_.file_index(slice.fd());
    const int fd = file.value_or(slice.fd());
    const iovec& first = slice.memory.front();
    if (slice.memory.size() > 1) {
      ::io_uring_prep_rw(read ? IORING_OP_READV : IORING_OP_WRITEV, entry, fd, &first,
                         static_cast<unsigned>(slice.memory.size()), slice.offset);
    } else {
      const std::optional<int> buffer = ring_.buffer_index(first);
      const int plain = read ? IORING_OP_READ : IORING_OP_WRITE;
      const int fixed = read ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED;
      ::io_uring_prep_rw(buffer ? fixed : plain, entry, fd, first.iov_base,
                         static_cast<unsigned>(first.iov_len), slice.offset);
      entry->buf_index = static_cast<std::uint16_t>(buffer.value_or(0));
    }
    // Some stacked devices turn away every attempt that may not block. The kernel's workers may.
    const unsigned in_worker = slice.result == -EAGAIN ? IOSQE_ASYNC : 0;
    ::io_uring_sqe_set_flags(entry, (file ? IOSQE_FIXED_FILE : 0) | in_worker);
    ::io_uring_sqe_set_data(entry, &slice);
  }

  void reap(std::vector<Slice*>& ended) {
    io_uring* ring = ring_.get();
    io_uring_cqe* completion = nullptr;
    if (::io_uring_peek_cqe(ring, &completion) != 0) return;
    unsigned head = 0;
    unsigned count = 0;
    io_uring_for_each_cqe(ring, head, completion) {
      ++count;
      if (auto* slice = static_cast<Slice*>(::io_uring_cqe_get_data(completion))) {
        slice->result = completion->res;
        ended.push_back(slice);
      } else if ((completion->flags & IORING_CQE_F_MORE) == 0) {
        listening_ = false;
      }
    }
    ::io_uring_cq_advance(ring, count);
  }

  /// A multishot poll fires on every write to the eventfd, so that need never be read.
  void listen_for_wake() {
    io_uring_sqe* entry = ::io_uring_get_sqe(ring_.get());
    if (entry == nullptr) return;
    ::io_uring_prep_poll_add(entry, wake_.get(), POLLIN);
    entry->len = IORING_POLL_ADD_MULTI;
    ::io_uring_sqe_set_data(entry, nullptr);
    listening_ = true;
  }

  EventFd wake_;
  Ring ring_;
  bool listening_ = false;
};

class UringTransport final : public Transport {
 public:
  std::string_view name() const override { return "uring"; }

  std::optional<Obstacle> probe() const override {
    try {
      const UringChannel channel({});
      return std::nullopt;
    } catch (const Error& error) {
      return Obstacle{error.what(),
                      "use Linux 5.13 or newer, allow the io_uring system calls in the container's "
                      "seccomp profile, and set the sysctl kernel.io_uring_disabled to 0"};
    }
  }

  std::optional<std::string> declines(const SegmentFacts& /*segment*/) const override {
    return std::nullopt;
  }

  std::unique_ptr<Channel> open_channel(const ChannelOptions& options) override {
    return std::make_unique<UringChannel>(options);
  }
};

}  // namespace

std::shared_ptr<Transport> make_uring_transport() { return std::make_shared<UringTransport>(); }

}  // namespace headrace::detail
