#include "segment/block/sharing/locks.hpp"

#include <fcntl.h>

namespace headrace::detail {
namespace {

struct flock lock_of(short type, ByteRange range) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = static_cast<off_t>(range.offset);
  lock.l_len = static_cast<off_t>(range.size);
  return lock;
}

}  // namespace

bool try_lock(int fd, ByteRange range) {
  struct flock lock = lock_of(F_WRLCK, range);
  return ::fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

void unlock_all(int fd) {
  struct flock lock = lock_of(F_UNLCK, {});  // No length means to the end.
  ::fcntl(fd, F_OFD_SETLK, &lock);
}

std::optional<ByteRange> write_lock_in(int fd, ByteRange range) {
  struct flock lock = lock_of(F_RDLCK, range);  // Only a write lock is in the way of this.
  if (::fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_WRLCK) return std::nullopt;
  return ByteRange{static_cast<std::uint64_t>(lock.l_start),
                   static_cast<std::uint64_t>(lock.l_len)};
}

}  // namespace headrace::detail
