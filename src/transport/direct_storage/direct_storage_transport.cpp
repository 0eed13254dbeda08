#include "transport/direct_storage/direct_storage_transport.hpp"

#include "transport/direct_storage/mover.hpp"
#include "transport/thread_channel.hpp"

namespace headrace::detail {
namespace {

class DirectStorageTransport final : public Transport,
                                     public std::enable_shared_from_this<DirectStorageTransport> {
 public:
  explicit DirectStorageTransport(std::shared_ptr<Vendor> vendor) : vendor_(std::move(vendor)) {}

  std::string_view name() const override { return vendor_->name(); }
  std::string_view platform() const override { return vendor_->platform(); }
  std::uint32_t alignment() const override { return vendor_->limits().alignment; }
  bool registers_memory() const override { return false; }
  std::optional<Obstacle> probe() const override { return vendor_->start(); }
  std::string describe() const override { return vendor_->describe(); }

  std::optional<std::string> declines(const SegmentFacts& segment) const override {
    if (const std::optional<Obstacle> obstacle = vendor_->start()) return obstacle->reason;
    try {
      registrations_.add(segment);
      return std::nullopt;
    } catch (const Error& error) {
      return error.what();
    }
  }

  DirectPath examine(const SegmentFacts& segment, int device, bool thorough) override {
    if (const auto why = thorough ? std::nullopt : vendor_->rules_out_direct()) {
      return {DirectMode::unprobed, *why};
    }
    if (const std::optional<std::string> why = declines(segment))
      return {DirectMode::refused, *why};
    if (segment.direct_fd < 0) {
      return {DirectMode::compatibility,
              "the segment has no direct I/O, so it copies through host memory"};
    }
    return vendor_->trace_read(registrations_.file(segment.direct_fd), device);
  }

  std::unique_ptr<Channel> open_channel(const ChannelOptions& /*options*/) override {
    const VendorLimits limits = vendor_->limits();
    return std::make_unique<ThreadChannel>(
        ThreadChannel::Crew{"headrace-direct", limits.threads,
                            [this](std::span<Slice* const> slices) { mover_.move(slices); },
                            limits.batch_entries, limits.entry_bytes});
  }

  void forget(const SegmentFacts& segment) noexcept override { registrations_.remove(segment); }

  std::shared_ptr<void> register_memory(std::span<std::byte> memory) override {
    if (!registrations_.add(memory)) return nullptr;
    return {memory.data(),
            [self = shared_from_this(), memory](void*) { self->registrations_.remove(memory); }};
  }

 private:
  std::shared_ptr<Vendor> vendor_;
  mutable Registrations registrations_{*vendor_};
  Mover mover_{*vendor_, registrations_};
};

}  // namespace

std::shared_ptr<Transport> make_direct_storage_transport(std::shared_ptr<Vendor> vendor) {
  return std::make_shared<DirectStorageTransport>(std::move(vendor));
}

}  // namespace headrace::detail
