#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "headrace/metrics.hpp"
#include "headrace/transport.hpp"

namespace headrace::detail {

using Counter = std::atomic<std::uint64_t>;

class LiveHistogram {
 public:
  /// The first bucket ends at this many nanoseconds.
  static constexpr std::uint64_t kFirstEnd = 1024;

  static std::size_t bucket_of(std::uint64_t nanoseconds) {
    return std::min<std::size_t>(std::bit_width(nanoseconds / kFirstEnd), Histogram::kBuckets - 1);
  }

  void add(std::uint64_t nanoseconds, std::uint64_t count) {
    counts_[bucket_of(nanoseconds)].fetch_add(count, std::memory_order_relaxed);
    if (nanoseconds == 0) return;
    // An integer would overflow within a day of large batches.
    sum_.fetch_add(static_cast<double>(nanoseconds) * static_cast<double>(count),
                   std::memory_order_relaxed);
  }

  void add_to(Histogram& histogram) const;

 private:
  std::array<Counter, Histogram::kBuckets> counts_{};
  std::atomic<double> sum_ = 0;
};

/// One series as it is being counted. Any thread may call it.
///
/// Reading the clock twice would add a tenth to the quickest requests, which the caller's own
/// thread copies from the page cache. So of those one in several is timed, and stands for the ones
/// before it.
struct alignas(64) Tally {
  static constexpr std::uint64_t kSampleEvery = 32;

  bool wants_sample() const {
    return untimed.load(std::memory_order_relaxed) >= kSampleEvery ||
           last_sample_ns.load(std::memory_order_relaxed) == 0;
  }

  void add(Duration took, Duration queued, std::uint64_t requests) {
    latency.add(took.count(), requests);
    queue_time.add(queued.count(), requests);
  }

  void add_sample(Duration took, std::uint64_t requests) {
    last_sample_ns.store(took.count(), std::memory_order_relaxed);
    add(took, {}, requests + untimed.exchange(0, std::memory_order_relaxed));
  }

  void add_to(Series& series);

  Counter untimed = 0;
  Counter last_sample_ns = 0;
  /// By whether they went through a chunk, and then through the page cache.
  std::array<std::array<Counter, 2>, 2> bytes{};
  Counter failed_requests = 0;
  Counter fallbacks = 0;
  LiveHistogram latency;
  LiveHistogram queue_time;
};

/// The counters of one transport on the segments of one name.
struct Meter {
  Tally& operator[](Op op) { return tallies[static_cast<std::size_t>(op)]; }

  std::array<Tally, 2> tallies;
  std::atomic<std::optional<DirectMode>> mode{};
};

/// An engine's meters. They outlive their segments, so that counters only rise. Any thread may
/// call.
class Meters {
 public:
  explicit Meters(bool enabled) : enabled_(enabled) {}

  bool enabled() const { return enabled_; }

  /// Null if metrics are off.
  std::shared_ptr<Meter> get(const std::string& segment, std::string_view transport);

  Metrics read() const;

 private:
  using Key = std::pair<std::string, std::string>;

  void fold_closed();

  const bool enabled_;
  mutable std::mutex mutex_;
  std::map<Key, std::shared_ptr<Meter>> meters_;
  std::size_t fold_at_ = 0;
  /// By transport and direction: the sums of closed segments that have lost their own series.
  std::map<std::pair<std::string, Op>, Series> folded_;
};

}  // namespace headrace::detail
