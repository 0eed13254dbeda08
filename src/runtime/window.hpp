#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/pace.hpp"
#include "runtime/parcel.hpp"
#include "runtime/urgency.hpp"

namespace headrace::detail {

/// What one channel has in flight in one direction, and whether more may go. Not thread-safe.
class Window {
 public:
  /// A parcel is admitted while fewer slices than this are in flight.
  static constexpr std::size_t kSlices = 256;

  /// What a parcel holds of the window.
  struct Place {
    std::uint64_t bytes = 0;
    std::size_t slices = 0;
    bool staged = false;
    Priority priority = Priority::normal;
    /// It has yet to be through the device; it found the device idle; and when it was sent.
    bool due = false;
    bool alone = false;
    Clock::time_point sent{};
  };

  /// Only a `measured` window adapts. The others serve small batches, where asking for the time
  /// would show.
  Window(Urgency& urgency, bool measured) : urgency_(urgency), measured_(measured) {}

  std::size_t slices() const { return slices_; }

  /// Always true if nothing is in flight.
  bool has_room(Priority priority) const;
  /// Work is waiting for room.
  void held_back() { pace_.held_back(); }

  /// These four in turn. A parcel may leave without having been sent.
  Place enter(const Parcel& parcel);
  void sending(Place& place) const;
  void served(Place& place);
  void leave(Place& place);

 private:
  std::uint64_t& due_bytes(Priority priority) {
    return due_bytes_[static_cast<std::size_t>(priority)];
  }

  Urgency& urgency_;
  const bool measured_;
  Pace pace_;

  std::size_t slices_ = 0;
  std::uint64_t bytes_ = 0;
  std::size_t chunks_ = 0;
  std::size_t chunk_limit_ = 1;
  std::array<std::uint64_t, 3> due_bytes_{};

  /// Work that yields never lets the device go idle, so now and then it sends one parcel alone.
  bool probing_ = false;
  Clock::time_point probed_at_;
  Clock::time_point last_served_;
};

}  // namespace headrace::detail
