#include "fault_rules.hpp"

#include <algorithm>

namespace headrace::testing {
namespace {

bool touches(const Slice& slice, const Extent& extent) {
  return slice.offset >= extent.offset ? slice.offset - extent.offset < extent.length
                                       : extent.offset - slice.offset < length_of(slice);
}

}  // namespace

std::uint64_t length_of(const Slice& slice) {
  std::uint64_t length = 0;
  for (const iovec& piece : slice.memory) length += piece.iov_len;
  return length;
}

void FaultRules::fail(int system_errno, Extent extent) {
  const std::lock_guard lock(mutex_);
  failures_.emplace_back(extent, system_errno);
}

void FaultRules::heal() {
  const std::lock_guard lock(mutex_);
  failures_.clear();
}

void FaultRules::hold(Extent extent) {
  const std::lock_guard lock(mutex_);
  holds_.push_back(extent);
}

void FaultRules::release() {
  const std::lock_guard lock(mutex_);
  holds_.clear();
  held_ = 0;
  ++releases_;
  for (Channel* channel : channels_) channel->wake();
}

bool FaultRules::await_held(std::size_t count) {
  std::unique_lock lock(mutex_);
  return more_held_.wait_for(lock, std::chrono::seconds(30), [&] { return held_ >= count; });
}

std::vector<SeenSlice> FaultRules::seen() {
  const std::lock_guard lock(mutex_);
  return seen_;
}

Faults FaultRules::join(Channel& channel) {
  const std::lock_guard lock(mutex_);
  channels_.push_back(&channel);
  ++faults_.seed;
  return faults_;
}

void FaultRules::leave(Channel& channel) {
  const std::lock_guard lock(mutex_);
  std::erase(channels_, &channel);
}

std::optional<std::uint64_t> FaultRules::admit(const Slice& slice) {
  const std::lock_guard lock(mutex_);
  seen_.push_back({slice.op, {slice.offset, length_of(slice)}});
  const auto covers = [&](const Extent& extent) { return touches(slice, extent); };
  if (std::none_of(holds_.begin(), holds_.end(), covers)) return std::nullopt;
  ++held_;
  more_held_.notify_all();
  return releases_;
}

bool FaultRules::still_held(std::uint64_t token) {
  const std::lock_guard lock(mutex_);
  return token == releases_;
}

std::optional<int> FaultRules::errno_for(const Slice& slice) {
  const std::lock_guard lock(mutex_);
  for (const auto& [extent, system_errno] : failures_) {
    if (touches(slice, extent)) return system_errno;
  }
  return std::nullopt;
}

}  // namespace headrace::testing
