#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace headrace::cli {

/// Counts values in 64 equal buckets for each power of two, so a percentile is within 1%.
class Histogram {
 public:
  void add(std::uint64_t value, std::uint64_t times) {
    const auto shift = static_cast<unsigned>(std::bit_width(value / (2 * kSteps)));
    counts_[shift * kSteps + (value >> shift)] += times;
    total_ += times;
  }

  void merge(const Histogram& other) {
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    total_ += other.total_;
  }

  std::uint64_t total() const { return total_; }

  /// The value that `percent` of all are at or below. Zero if there are none.
  std::uint64_t percentile(unsigned percent) const {
    const std::uint64_t rank = (total_ * percent + 99) / 100;
    std::uint64_t bucket = 0;
    for (std::uint64_t seen = counts_[0]; seen < rank; seen += counts_[bucket]) ++bucket;
    const std::uint64_t shift = std::max(bucket / kSteps, std::uint64_t{1}) - 1;
    const std::uint64_t width = std::uint64_t{1} << shift;
    return (bucket - shift * kSteps) * width + width / 2;
  }

 private:
  static constexpr std::uint64_t kSteps = 64;

  std::array<std::uint64_t, 64 * kSteps> counts_{};
  std::uint64_t total_ = 0;
};

}  // namespace headrace::cli
