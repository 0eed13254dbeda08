#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace headrace::detail {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Zeroed, page-aligned memory of its own, on huge pages where it is large enough, and preferably
/// on `numa_node`. Huge pages make pinning, direct I/O and the first touch several times cheaper.
/// Throws `no_space`.
std::shared_ptr<std::byte> map_pages(std::size_t size, int numa_node = -1);

/// Uninitialised memory, on huge pages if it is large. Throws `std::bad_alloc`.
///
/// Fresh pages cost four times as much as checking the requests in them, so the process keeps up to
/// 64 MiB of large tables for the next batch.
void* allocate_table(std::size_t size);
void free_table(void* table, std::size_t size) noexcept;

/// For vectors with an element for each request. At a million requests, zeroing and small pages
/// would cost more than all the rest of `submit`. So `resize` leaves new elements uninitialised.
template <class T>
struct TableAllocator {
  using value_type = T;

  TableAllocator() = default;
  template <class U>
  explicit TableAllocator(const TableAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_table(count * sizeof(T))); }
  void deallocate(T* table, std::size_t count) { free_table(table, count * sizeof(T)); }
  void construct(T* element) { ::new (element) T; }

  bool operator==(const TableAllocator&) const = default;
};

template <class T>
using Table = std::vector<T, TableAllocator<T>>;

}  // namespace headrace::detail
