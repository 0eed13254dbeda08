#include "runtime/leg.hpp"

#include <fmt/core.h>

#include "runtime/runtime.hpp"

namespace headrace::detail {
namespace {

constexpr std::chrono::milliseconds kFirstRest(500);
constexpr unsigned kMaxDoublings = 7;

}  // namespace

Leg::Leg(Runtime& runtime, const StorageFacts& segment, std::uint8_t index)
    : runtime_(runtime),
      segment_(segment),
      transport_(*runtime.rules().transports()[index]),
      index_(index),
      alignment_(transport_.alignment()),
      meter_(runtime.meters().get(segment.name, transport_.name())) {}

std::optional<std::string> Leg::open() {
  try {
    if (lanes() == nullptr) lanes_ = &runtime_.lanes().lanes_for(transport_, segment_.queue_id);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

DirectPath Leg::examine(int device, bool thorough) {
  const std::lock_guard lock(examining_);
  if (path_.mode == DirectMode::unprobed) path_ = transport_.examine(segment_, device, thorough);
  if (meter_) meter_->mode = path_.mode;
  return path_;
}

DirectPath Leg::path() const {
  const std::lock_guard lock(examining_);
  return path_;
}

void Leg::rest(const std::string& why) {
  std::unique_lock lock(mutex_);
  // The other slices that were in flight fail too, and are no news.
  if (Clock::now() < rested_at_) return;
  const auto time = kFirstRest * (1U << std::min(strikes_++, kMaxDoublings));
  rested_at_ = time_after(time);
  trouble_ = why;
  lock.unlock();
  runtime_.log().write(LogLevel::warning, "{} rests for {} ms: {}", transport_.name(), time.count(),
                       why);
}

std::optional<std::string> Leg::resting() const {
  const std::lock_guard lock(mutex_);
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(rested_at_ - Clock::now());
  if (left.count() <= 0) return std::nullopt;
  return fmt::format("it rests for {} ms more, after {}", left.count(), trouble_);
}

void Leg::close() {
  if (DeviceLanes* opened = lanes()) opened->forget(segment_);
  transport_.forget(segment_);
}

bool Leg::ready_again() {
  {
    const std::lock_guard lock(mutex_);
    if (Clock::now() < rested_at_) return false;
  }
  const std::optional<std::string> trouble = open();
  if (trouble) rest(*trouble);
  return !trouble;
}

void Leg::recover() {
  std::unique_lock lock(mutex_);
  if (Clock::now() < rested_at_ || strikes_.exchange(0) == 0) return;
  lock.unlock();
  runtime_.log().write(LogLevel::info, "{}: {} works again", segment_.name, transport_.name());
}

}  // namespace headrace::detail
