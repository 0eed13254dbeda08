#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace headrace::detail {

/// What one pass over a list of ranges tells. It is taken while the requests are checked, because
/// at a million of them every further pass costs as much as moving 100 MB.
struct Survey {
  std::size_t count = 0;
  /// How often a range does not begin where the one before it ended.
  std::size_t jumps = 0;
  /// In order and disjoint.
  bool ascending = true;
  std::uint64_t lowest = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t highest = 0;
  std::uint64_t last_end = 0;
  /// Its lowest set bit is the coarsest grid that all edges lie on.
  std::uint64_t edge_bits = 0;

  /// `length` is not zero.
  void add(std::uint64_t begin, std::uint64_t length) {
    const std::uint64_t jump = count++ == 0 ? 0 : begin - last_end;
    jumps += jump != 0 ? 1 : 0;
    edge_bits |= jump | length;
    ascending &= begin >= highest;
    last_end = begin + length;
    lowest = std::min(lowest, begin);
    highest = std::max(highest, last_end);
  }
};

}  // namespace headrace::detail
