#include "transport/posix/posix_transport.hpp"

#include "base/blocking_io.hpp"
#include "transport/thread_channel.hpp"

namespace headrace::detail {
namespace {

/// The threads wait for the device, so their number follows the queue depth, not the CPUs.
constexpr std::size_t kMaxThreads = 64;

void move_all(std::span<Slice* const> slices) {
  for (Slice* slice : slices) move_blocking(*slice, slice->fd());
}

class PosixTransport final : public Transport {
 public:
  std::string_view name() const override { return "posix"; }

  std::optional<Obstacle> probe() const override { return std::nullopt; }

  std::optional<std::string> declines(const SegmentFacts& /*segment*/) const override {
    return std::nullopt;
  }

  std::unique_ptr<Channel> open_channel(const ChannelOptions& /*options*/) override {
    return std::make_unique<ThreadChannel>(
        ThreadChannel::Crew{"headrace-posix", kMaxThreads, move_all});
  }
};

}  // namespace

std::shared_ptr<Transport> make_posix_transport() { return std::make_shared<PosixTransport>(); }

}  // namespace headrace::detail
