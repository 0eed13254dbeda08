#pragma once

#include <atomic>
#include <headrace/transport.hpp>

namespace example {

/// Moves slices with `preadv` and `pwritev`, one at a time, where a vendor's would drive hardware.
class PlainTransport final : public headrace::Transport {
 public:
  std::string_view name() const override { return "plain"; }
  std::optional<headrace::Obstacle> probe() const override { return std::nullopt; }
  std::optional<std::string> declines(const headrace::SegmentFacts& segment) const override;
  bool registers_memory() const override { return false; }
  std::unique_ptr<headrace::Channel> open_channel(const headrace::ChannelOptions& options) override;

  /// Stands for a fault of the hardware: from now on, every slice fails.
  void unplug() { unplugged_ = true; }

 private:
  std::atomic<bool> unplugged_ = false;
};

}  // namespace example
