#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "segment/reader_fds.hpp"

namespace headrace::detail {

/// Says which parts of an open file are in the page cache. Any thread may ask.
///
/// The answer only picks the faster path: either path gives the right bytes, so it may be stale.
class PageCache {
 public:
  /// Borrows `fd`. `in_memory` is for file systems that have nothing but the cache, such as tmpfs.
  PageCache(int fd, std::uint64_t size, bool in_memory);

  /// False if the kernel has no `cachestat`, or refuses it for this file.
  bool knows() const { return knows_; }

  /// Whether all of the range is cached. Only if `knows()`. `now` is from `tick()`.
  bool holds(std::uint64_t offset, std::uint64_t length, std::uint32_t now);

  /// The coarse time by which answers expire.
  static std::uint32_t tick();

  /// Drops what is remembered of a range, which a direct write is about to evict.
  void forget(std::uint64_t offset, std::uint64_t length);

  ReaderFds& readers() { return readers_; }

  /// How many bytes are cached, in whole pages.
  std::optional<std::uint64_t> cached_bytes() const;

 private:
  std::atomic<std::uint64_t>& slot(std::uint64_t region) { return slots_[region & slot_mask_]; }
  bool ask(std::uint64_t offset, std::uint64_t length) const;

  int fd_;
  std::uint64_t size_;
  bool in_memory_;
  bool knows_;
  std::uint64_t slot_mask_;
  std::unique_ptr<std::atomic<std::uint64_t>[]> slots_;
  ReaderFds readers_;
};

}  // namespace headrace::detail
