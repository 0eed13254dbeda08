#pragma once

#include <bit>
#include <cstdint>

#include "headrace/buffer.hpp"

namespace headrace::cli {

/// Goes round the numbers below `count` in a shuffled order, with no table. Any `count` results in
/// a row differ, so the writes of a batch cannot collide.
class Shuffle {
 public:
  Shuffle(std::uint64_t count, std::uint64_t seed)
      : count_(count),
        mask_(std::bit_ceil(count) - 1),
        shift_(static_cast<unsigned>(std::bit_width(mask_)) / 2 + 1),
        key_(seed >> 32),
        counter_(seed) {}

  std::uint64_t next() {
    // Each step is one-to-one on the masked bits. Fewer than half of the results are too large.
    for (;;) {
      std::uint64_t value = (++counter_ * 0x9e3779b97f4a7c15) & mask_;
      value = ((value ^ (value >> shift_) ^ key_) * 0xbf58476d1ce4e5b9) & mask_;
      value = ((value ^ (value >> shift_)) * 0x94d049bb133111eb) & mask_;
      value ^= value >> shift_;
      if (value < count_) return value;
    }
  }

 private:
  std::uint64_t count_;
  std::uint64_t mask_;
  unsigned shift_;
  std::uint64_t key_;
  std::uint64_t counter_;
};

/// A new value on each call.
std::uint64_t random_seed();

/// Fills part of a buffer with fresh bytes that a device can neither compress nor deduplicate.
void fill_random(const Buffer& buffer, std::uint64_t offset, std::uint64_t length);

}  // namespace headrace::cli
