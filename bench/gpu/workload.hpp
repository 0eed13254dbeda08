#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headrace/headrace.hpp"

namespace headrace::bench {

/// Equal pieces, between a segment and a buffer.
struct Workload {
  std::string name;
  std::uint64_t length = 0;
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> places;

  std::uint64_t bytes() const { return length * offsets.size(); }
  Pieces pieces() const { return {offsets, {&length, 1}, places}; }
};

Workload in_sequence(std::uint64_t bytes);

/// `bytes` in all, from distinct random offsets below `span` to consecutive places.
Workload at_random(std::uint64_t length, std::uint64_t bytes, std::uint64_t span);

/// Half of a KV cache of `span` bytes. A page is one run in the segment; in memory each of its
/// pieces is in a tensor of its own, at a random slot.
Workload kv_pages(const std::string& model, std::uint64_t pieces_in_page, std::uint64_t length,
                  std::uint64_t span);

/// The same pieces with their places shuffled, so that they are not evenly spaced in memory.
Workload without_pattern(Workload work);

/// Fills a segment with a pattern in which every 8 bytes tell their offset.
void write_pattern(const Segment& segment);

/// Throws unless `memory` holds that pattern's bytes as `work` places them.
void verify(const Workload& work, const Buffer& memory);

}  // namespace headrace::bench
