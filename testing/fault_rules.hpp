#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "headrace/testing/faulty_transport.hpp"

namespace headrace::testing {

/// What a test has asked of a `FaultyTransport`, shared with its channels. Any thread may call it.
class FaultRules {
 public:
  explicit FaultRules(const Faults& faults) : faults_(faults) {}

  void fail(int system_errno, Extent extent);
  void heal();
  void hold(Extent extent);
  void release();
  bool await_held(std::size_t count);
  std::vector<SeenSlice> seen();

  /// `release` wakes a channel until it leaves. Returns the faults, with a seed of its own.
  Faults join(Channel& channel);
  void leave(Channel& channel);

  /// Notes a new slice. If it is held, gives the token that `still_held` wants.
  std::optional<std::uint64_t> admit(const Slice& slice);
  bool still_held(std::uint64_t token);
  std::optional<int> errno_for(const Slice& slice);

 private:
  std::mutex mutex_;
  std::condition_variable more_held_;
  Faults faults_;
  std::vector<std::pair<Extent, int>> failures_;
  std::vector<Extent> holds_;
  std::size_t held_ = 0;
  std::uint64_t releases_ = 0;
  std::vector<SeenSlice> seen_;
  std::vector<Channel*> channels_;
};

std::uint64_t length_of(const Slice& slice);

}  // namespace headrace::testing
