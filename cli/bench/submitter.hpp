#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "cli/bench/histogram.hpp"
#include "cli/bench/random.hpp"
#include "headrace/buffer.hpp"
#include "headrace/segment.hpp"

namespace headrace::cli {

using Clock = std::chrono::steady_clock;

/// What each thread of a benchmark does.
struct Workload {
  const Segment* segment = nullptr;
  /// Has room for `depth` requests for each thread.
  const Buffer* buffer = nullptr;
  Op op = Op::read;
  std::uint64_t size = 0;
  /// How many requests fit in the segment, side by side.
  std::uint64_t blocks = 0;
  unsigned depth = 0;
  unsigned batch = 0;
};

/// One thread's ring of batches. Aligned so that no two threads write to one cache line.
class alignas(64) Submitter {
 public:
  Submitter(const Workload& workload, unsigned thread);

  /// Keeps the ring full until `end` or `stop`, and then waits for what is in flight. Every batch
  /// is submitted at least once. The latencies start afresh.
  void run(Clock::time_point end, const std::atomic<bool>& stop);

  /// For each request, the nanoseconds from its batch's submit to the return of `wait`.
  const Histogram& latencies() const { return latencies_; }

  /// The results of the last round of batches.
  std::vector<Result> last_results() const;

  /// Compares at least `requests` requests with the same ranges of `reference`, and returns how
  /// many it did. Throws `corrupt` for a difference. Nothing else may write meanwhile.
  std::uint64_t verify(const Segment& reference, std::uint64_t requests);

 private:
  struct Slot {
    std::span<std::uint64_t> offsets;
    std::span<const std::uint64_t> buffer_offsets;
    Clock::time_point submitted{};
    Batch batch{};
  };

  void submit(Slot& slot, Clock::time_point now);
  Clock::time_point finish(const Slot& slot);
  void compare(const Slot& slot, const Segment& reference) const;

  Workload workload_;
  Shuffle blocks_;
  std::vector<std::uint64_t> offsets_;
  std::vector<std::uint64_t> buffer_offsets_;
  std::vector<Slot> ring_;
  Histogram latencies_;
};

}  // namespace headrace::cli
