#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <system_error>

namespace headrace::test {

/// Anonymous pages, which take no memory until they are touched.
inline std::shared_ptr<std::byte> map_pages(std::size_t size,
                                            int protection = PROT_READ | PROT_WRITE) {
  void* const pages =
      ::mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { ::munmap(start, size); }};
}

/// Puts other pages in the place of some from `map_pages`: new ones, or the start of `fd`.
inline void remap_pages(std::byte* at, std::size_t size, int fd = -1) {
  const int flags = MAP_FIXED | MAP_POPULATE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  if (::mmap(at, size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category(), "mmap");
  }
}

}  // namespace headrace::test
