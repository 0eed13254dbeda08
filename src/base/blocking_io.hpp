#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "headrace/transport.hpp"

namespace headrace::detail {

/// Moves a slice with one system call on `fd` and this thread, and sets its result.
inline void move_blocking(Slice& slice, int fd) {
  const bool read = slice.op == Op::read;
  const iovec& first = slice.memory.front();
  // Not through libc's wrappers, whose check for thread cancellation costs two atomic operations.
  const long moved = slice.memory.size() == 1
                         ? ::syscall(read ? SYS_pread64 : SYS_pwrite64, fd, first.iov_base,
                                     first.iov_len, slice.offset)
                         : ::syscall(read ? SYS_preadv : SYS_pwritev, fd, &first,
                                     slice.memory.size(), slice.offset, 0L);
  slice.result = moved < 0 ? -errno : moved;
}

}  // namespace headrace::detail
