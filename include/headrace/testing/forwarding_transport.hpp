#pragma once

#include <memory>

#include "headrace/transport.hpp"

namespace headrace::testing {

/// Passes the runtime's calls on to another transport. A wrapper overrides what it changes.
class ForwardingTransport : public Transport {
 public:
  explicit ForwardingTransport(std::shared_ptr<Transport> inner) : inner_(std::move(inner)) {}

  std::string_view name() const override { return inner_->name(); }
  std::optional<Obstacle> probe() const override { return inner_->probe(); }
  std::optional<std::string> declines(const SegmentFacts& segment) const override {
    return inner_->declines(segment);
  }
  std::unique_ptr<Channel> open_channel(const ChannelOptions& options) override {
    return inner_->open_channel(options);
  }
  void forget(const SegmentFacts& segment) noexcept override { inner_->forget(segment); }
  std::uint32_t alignment() const override { return inner_->alignment(); }
  bool registers_memory() const override { return inner_->registers_memory(); }
  std::string_view platform() const override { return inner_->platform(); }
  DirectPath examine(const SegmentFacts& segment, int device, bool thorough) override {
    return inner_->examine(segment, device, thorough);
  }
  std::shared_ptr<void> register_memory(std::span<std::byte> memory) override {
    return inner_->register_memory(memory);
  }

 private:
  std::shared_ptr<Transport> inner_;
};

}  // namespace headrace::testing
