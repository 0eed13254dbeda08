#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "headrace/testing/forwarding_transport.hpp"

namespace headrace::testing {

class FaultRules;

/// Faults that a correct runtime hides from its caller. Each chance, from 0 to 1, is for one slice.
struct Faults {
  /// A channel draws the same faults for the same seed and the same order of events.
  std::uint64_t seed = 1;
  /// Only some of the bytes are moved: any number but none.
  double short_chance = 0;
  /// Nothing is moved, and the result is `EINTR` or `EAGAIN`.
  double retry_chance = 0;
  /// The slice starts up to `max_delay` late, unless it is canceled first.
  double late_chance = 0;
  std::chrono::microseconds max_delay{500};
  /// The slice ends, but is handed back after others that end later.
  double reorder_chance = 0;
};

/// Bytes of a descriptor, on any segment. By default all of them.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t length = std::numeric_limits<std::uint64_t>::max();
};

/// What a slice asked for.
struct SeenSlice {
  Op op = Op::read;
  Extent extent;
};

/// A transport named "faulty" that passes slices to another, with faults. Any thread may call it.
///
/// The runtime copies cached data without a transport, so open files with `Cache::bypass`.
class FaultyTransport final : public ForwardingTransport {
 public:
  explicit FaultyTransport(std::shared_ptr<Transport> inner, const Faults& faults = {});

  /// Slices that touch `extent` move nothing and end with `system_errno`. If that is 0, they report
  /// success with no bytes.
  void fail(int system_errno, Extent extent = {});
  /// Undoes every `fail`.
  void heal();

  /// Slices that touch `extent` do not start until `release`. Like a stalled device, they ignore a
  /// cancel.
  void hold(Extent extent = {});
  /// Undoes every `hold`.
  void release();
  /// Blocks until at least `count` slices are held. False if they are not after 30 seconds.
  [[nodiscard]] bool await_held(std::size_t count = 1) const;

  /// Every slice so far, in the order of arrival.
  std::vector<SeenSlice> seen() const;

  std::string_view name() const override { return "faulty"; }
  std::unique_ptr<Channel> open_channel(const ChannelOptions& options) override;

 private:
  std::shared_ptr<FaultRules> rules_;
};

}  // namespace headrace::testing
