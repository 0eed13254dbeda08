#include "runtime/window.hpp"

#include "runtime/domain.hpp"

namespace headrace::detail {
namespace {

constexpr std::chrono::milliseconds kProbeInterval(100);
/// With nothing in flight for longer than this, it is the caller who has paused.
constexpr std::chrono::milliseconds kPause(1);

}  // namespace

bool Window::has_room(Priority priority) const {
  // An urgent request need not wait until lesser ones have made room in the device or in the pool.
  // Nor may a flood of them keep out a priority that has nothing in flight.
  const std::uint64_t due = due_bytes_[static_cast<std::size_t>(priority)];
  const unsigned halves = priority == Priority::high || due == 0 ? 3 : 2;
  if (slices_ >= kSlices || 2 * bytes_ >= halves * pace_.limit() ||
      2 * chunks_ >= halves * chunk_limit_) {
    return false;
  }
  return due == 0 || (due < pace_.yielding_limit() && !probing_) || !urgency_.must_yield(priority);
}

Window::Place Window::enter(const Parcel& parcel) {
  const Place place{parcel.bytes,  parcel.extents.size(),
                    parcel.staged, parcel.batch().priority(),
                    true,          due_bytes_ == decltype(due_bytes_){}};
  urgency_.note(place.priority);
  if (measured_ && slices_ == 0) {
    if (const Clock::time_point now = Clock::now(); now - last_served_ > kPause) pace_.restart(now);
  }
  // So that a stalled device leaves most of the chunks to others.
  if (place.staged) chunk_limit_ = parcel.job().domain.budget.chunk_count() / 4;
  slices_ += place.slices;
  bytes_ += place.bytes;
  chunks_ += place.staged ? 1 : 0;
  due_bytes(place.priority) += place.bytes;
  return place;
}

void Window::sending(Place& place) const {
  if (measured_ && place.alone) place.sent = Clock::now();
}

void Window::served(Place& place) {
  place.due = false;
  due_bytes(place.priority) -= place.bytes;
  if (!measured_) return;
  const Clock::time_point now = last_served_ = Clock::now();
  if (place.alone) pace_.took_alone(now - place.sent);
  pace_.moved(place.bytes, now);
  // Beside other work the device is never idle, and the probe is given up.
  const bool hopeless = due_bytes(place.priority) == 0 && due_bytes_ != decltype(due_bytes_){};
  if (place.alone || hopeless) probed_at_ = now;
  probing_ = now - probed_at_ > kProbeInterval;
}

void Window::leave(Place& place) {
  if (std::exchange(place.due, false)) due_bytes(place.priority) -= place.bytes;
  slices_ -= place.slices;
  bytes_ -= place.bytes;
  chunks_ -= place.staged ? 1 : 0;
}

}  // namespace headrace::detail
