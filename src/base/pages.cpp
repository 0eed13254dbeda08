#include "base/pages.hpp"

#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <span>

#include "base/align.hpp"
#include "headrace/error.hpp"
#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

constexpr std::size_t kMaxSpareBytes = 64 * kMiB;

std::atomic<std::size_t> spare_bytes = 0;

/// The freed tables of a size that is a power of two. There is no lock, so `fork` cannot strand
/// one.
std::span<std::atomic<void*>> spares_of(std::size_t size) {
  static std::array<std::array<std::atomic<void*>, 3>, 64> spares{};
  return spares.at(std::countr_zero(size));
}

}  // namespace

std::shared_ptr<std::byte> map_pages(std::size_t size, int numa_node) {
  const bool huge = size >= kHugePageBytes;
  const std::size_t mapped = huge ? std::max(size, size + kHugePageBytes) : size;
  void* base = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) {
    throw Error::from_errno(errno, fmt::format("cannot allocate {} of memory", format_size(size)));
  }
  auto* memory = static_cast<std::byte*>(base);
  if (huge) {
    memory += align_up(address_of(base), kHugePageBytes) - address_of(base);
    ::madvise(memory, size, MADV_HUGEPAGE);
  }
  constexpr int kMaskBits = std::numeric_limits<unsigned long>::digits;
  if (numa_node >= 0 && numa_node < kMaskBits) {
    const unsigned long nodes = 1UL << numa_node;
    ::syscall(SYS_mbind, memory, size, MPOL_PREFERRED, &nodes, kMaskBits + 1, 0);
  }
  return {memory, [base, mapped](std::byte*) { ::munmap(base, mapped); }};
}

void* allocate_table(std::size_t size) {
  const bool huge = size >= kHugePageBytes;
  if (huge) {
    size = std::bit_ceil(size);
    for (std::atomic<void*>& spare : spares_of(size)) {
      if (void* table = spare.exchange(nullptr)) {
        spare_bytes -= size;
        return table;
      }
    }
  }
  void* table = huge ? std::aligned_alloc(kHugePageBytes, size) : std::malloc(size);
  if (table == nullptr) throw std::bad_alloc();
  if (huge) ::madvise(table, size, MADV_HUGEPAGE);
  return table;
}

void free_table(void* table, std::size_t size) noexcept {
  if (size >= kHugePageBytes) {
    size = std::bit_ceil(size);
    if ((spare_bytes += size) <= kMaxSpareBytes) {
      for (std::atomic<void*>& spare : spares_of(size)) {
        void* empty = nullptr;
        if (spare.compare_exchange_strong(empty, table)) return;
      }
    }
    spare_bytes -= size;
  }
  std::free(table);
}

}  // namespace headrace::detail
