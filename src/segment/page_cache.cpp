#include "segment/page_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <ctime>

#include "base/align.hpp"

namespace headrace::detail {
namespace {

// A system call for each small read would cost a third of the read. So the verdict on a whole
// region is remembered for about a second, in a table that is indexed by the region's low bits.
constexpr unsigned kRegionShift = 21;
constexpr std::uint64_t kRegionBytes = std::uint64_t{1} << kRegionShift;
constexpr std::uint64_t kMaxSlots = 65536;

constexpr std::uint64_t verdict(std::uint64_t region, std::uint32_t now, bool whole) {
  return (region << 22) | ((now & 0xfffffU) << 2) | (whole ? 3 : 1);
}

// Linux 6.5 added `cachestat`, with one number on every architecture. Older headers lack it.
constexpr long kCachestat = 451;

struct CachestatRange {
  std::uint64_t offset;
  std::uint64_t length;
};

struct Cachestat {
  std::uint64_t cached, dirty, writeback, evicted, recently_evicted;
};

const auto kPageBytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));

/// A `length` of zero means the rest of the file.
std::optional<std::uint64_t> count_cached(int fd, std::uint64_t offset, std::uint64_t length) {
  const CachestatRange range{offset, length};
  Cachestat pages{};
  if (::syscall(kCachestat, fd, &range, &pages, 0) != 0) return std::nullopt;
  return pages.cached * kPageBytes;
}

}  // namespace

PageCache::PageCache(int fd, std::uint64_t size, bool in_memory)
    : fd_(fd),
      size_(size),
      in_memory_(in_memory),
      knows_(in_memory || count_cached(fd, 0, 1).has_value()),
      slot_mask_(std::min(std::bit_ceil((size >> kRegionShift) + 1), kMaxSlots) - 1),
      slots_(std::make_unique<std::atomic<std::uint64_t>[]>(slot_mask_ + 1)),
      readers_(fd) {}

std::uint32_t PageCache::tick() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return static_cast<std::uint32_t>(now.tv_sec);
}

bool PageCache::holds(std::uint64_t offset, std::uint64_t length, std::uint32_t now) {
  if (in_memory_) return true;
  const std::uint64_t region = offset >> kRegionShift;
  const std::uint64_t last_region = (offset + length - 1) >> kRegionShift;
  const std::uint64_t known = slot(region).load(std::memory_order_relaxed);
  if (known == verdict(region, now, true) &&
      slot(last_region).load(std::memory_order_relaxed) == verdict(last_region, now, true) &&
      last_region - region < 2) {
    return true;
  }
  if (!ask(offset, length)) return false;

  const std::uint64_t begin = region << kRegionShift;
  const bool fresh = (known | 2) == verdict(region, now, true);
  // A large read would pay more for the wider question than it could save.
  if (!fresh && begin < size_ && length <= kRegionBytes / 8) {
    const bool whole = ask(begin, std::min(kRegionBytes, size_ - begin));
    slot(region).store(verdict(region, now, whole), std::memory_order_relaxed);
  }
  return true;
}

void PageCache::forget(std::uint64_t offset, std::uint64_t length) {
  const std::uint64_t last_region = (offset + length - 1) >> kRegionShift;
  for (std::uint64_t region = offset >> kRegionShift; region <= last_region; ++region) {
    slot(region).store(0, std::memory_order_relaxed);
  }
}

std::optional<std::uint64_t> PageCache::cached_bytes() const { return count_cached(fd_, 0, 0); }

bool PageCache::ask(std::uint64_t offset, std::uint64_t length) const {
  const std::uint64_t pages =
      align_up(offset + length, kPageBytes) - align_down(offset, kPageBytes);
  return count_cached(fd_, offset, length).value_or(pages) >= pages;
}

}  // namespace headrace::detail
