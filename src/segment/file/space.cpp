#include "segment/file/space.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <tuple>

#include "headrace/size.hpp"

namespace headrace::detail {
namespace {

/// The kernel would find these too, but only by sending SIGXFSZ, or by filling the disk first.
void check_room(int fd, std::uint64_t size, std::uint64_t provided_for, const Action& action) {
  rlimit limit{};
  action.check(::getrlimit(RLIMIT_FSIZE, &limit));
  const auto largest = std::min<std::uint64_t>(limit.rlim_cur, std::numeric_limits<off_t>::max());
  if (size > largest) {
    action.refuse(Code::no_space,
                  fmt::format("{} is over this process's limit of {} for a file (ulimit -f)",
                              format_size(size), format_size(largest)),
                  EFBIG);
  }

  struct statvfs volume {};
  action.check(::fstatvfs(fd, &volume));
  const std::uint64_t needed = size - std::min(size, provided_for);
  // File systems with no fixed capacity report no blocks at all.
  if (volume.f_blocks != 0 && needed > volume.f_bfree * volume.f_frsize) {
    action.refuse(Code::no_space,
                  fmt::format("it needs {} more, and the file system has {} free",
                              format_size(needed), format_size(volume.f_bavail * volume.f_frsize)),
                  ENOSPC);
  }
}

/// Gives the bytes from `begin` to `end` their blocks, and leaves existing contents alone.
void preallocate(int fd, std::uint64_t begin, std::uint64_t end, const Action& action) {
  if (begin == end) return;
  const struct stat before = status_of(fd, action);
  check_room(fd, end, std::max(begin, static_cast<std::uint64_t>(before.st_blocks) * 512), action);

  const auto offset = static_cast<off_t>(begin);
  const auto size = static_cast<off_t>(end);
  if (TEMP_FAILURE_RETRY(::fallocate(fd, 0, offset, size - offset)) == 0) return;
  if (errno == EOPNOTSUPP && ::ftruncate(fd, std::max(size, before.st_size)) == 0) return;
  const int cause = errno;
  // A failed fallocate keeps the blocks that it got, and may have moved the end of the file.
  std::ignore = ::ftruncate(fd, before.st_size);
  action.fail(cause);
}

}  // namespace

void resize_file(int fd, std::uint64_t size, const Action& action) {
  const auto old_size = static_cast<std::uint64_t>(status_of(fd, action).st_size);
  if (size < old_size) {
    action.check(::ftruncate(fd, static_cast<off_t>(size)));
  } else {
    preallocate(fd, old_size, size, action);
  }
}

void refill_file(int fd, std::uint64_t size, const Action& action) {
  if (status_of(fd, action).st_size != 0) {
    preallocate(fd, 0, size, action);
    action.check(::ftruncate(fd, 0));
  }
  preallocate(fd, 0, size, action);
}

void punch_hole(int fd, std::uint64_t offset, std::uint64_t length, const Action& action) {
  const auto result =
      TEMP_FAILURE_RETRY(::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                     static_cast<off_t>(offset), static_cast<off_t>(length)));
  if (result != 0 && errno == EOPNOTSUPP) {
    action.refuse(Code::unsupported, "its file system cannot punch holes; write zeros instead",
                  EOPNOTSUPP);
  }
  action.check(result);
}

}  // namespace headrace::detail
