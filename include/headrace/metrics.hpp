#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "headrace/request.hpp"

namespace headrace {

/// Times in buckets that double. Bucket `i` ends at `upper_seconds(i)`, and the last has no end.
struct Histogram {
  static constexpr std::size_t kBuckets = 27;
  static double upper_seconds(std::size_t bucket);

  std::array<std::uint64_t, kBuckets> counts{};
  double sum_seconds = 0;
};

/// What one transport has done in one direction, on all segments of one name. A volume's requests
/// count on each member that they touch.
struct Series {
  std::string segment;
  std::string transport;
  Op op = Op::read;
  /// As in `RouteChoice`.
  std::string mode{};

  /// Requests that have ended, and those of them that failed or were called off.
  std::uint64_t requests = 0;
  std::uint64_t failed_requests = 0;
  /// Bytes that were moved; and those of them that went through a staging chunk, and through the
  /// page cache.
  std::uint64_t bytes = 0;
  std::uint64_t bounced_bytes = 0;
  std::uint64_t page_cache_bytes = 0;
  /// Slices that failed here and went to another transport.
  std::uint64_t fallbacks = 0;
  /// From the submit until a batch's requests on this segment have ended, and until the first of
  /// them was sent. Each request counts.
  Histogram latency{};
  Histogram queue_time{};
};

/// An engine's counters since it was made.
struct Metrics {
  std::vector<Series> series;

  std::string json() const;
  /// In Prometheus's text format, version 0.0.4.
  std::string prometheus() const;
};

}  // namespace headrace
