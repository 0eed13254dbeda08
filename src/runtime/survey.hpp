#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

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

  /// Of ranges of one `length` at `base` plus each of `starts`. Empty unless all end within `room`
  /// of `base`. `length` is from 1 to `room`.
  static std::optional<Survey> of_equal(std::span<const std::uint64_t> starts, std::uint64_t length,
                                        std::uint64_t base, std::uint64_t room) {
    if (starts.empty()) return std::nullopt;
    std::uint64_t least = starts[0];
    std::uint64_t most = starts[0];
    std::uint64_t bits = length;
    std::size_t jumps = 0;
    bool ascending = true;
    for (std::size_t i = 1; i < starts.size(); ++i) {
      const std::uint64_t end = starts[i - 1] + length;
      bits |= starts[i] - end;
      jumps += starts[i] != end ? 1 : 0;
      ascending &= starts[i] >= end;
      least = std::min(least, starts[i]);
      most = std::max(most, starts[i]);
    }
    if (most > room - length) return std::nullopt;
    return Survey{starts.size(),
                  jumps,
                  ascending,
                  base + least,
                  base + most + length,
                  base + starts.back() + length,
                  bits};
  }
};

}  // namespace headrace::detail
