#pragma once

// Write locks on a device node. They belong to an open descriptor and to the node, not to the
// device, so those who share a device all lock the node that its claim was taken through.

#include <cstdint>
#include <optional>

#include "segment/block/signatures.hpp"

namespace headrace::detail {

/// Offsets below this stand for the device's own bytes. Each further span of this size, which no
/// device reaches, has another meaning.
inline constexpr std::uint64_t kLockSpan = std::uint64_t{1} << 60;

enum class LockSpace : std::uint8_t {
  /// Ranges, on the descriptors that write them. io_uring keeps such a descriptor, and so its lock,
  /// until a dead process's last write has landed.
  written,
  /// The same ranges, on descriptors that die with their process.
  owned,
  /// The numbers of badges.
  holders,
  askers,
};

inline ByteRange in_space(LockSpace space, ByteRange range) {
  return {static_cast<std::uint64_t>(space) * kLockSpan + range.offset, range.size};
}

/// False, with `errno`, if it fails. That is `EAGAIN` if another descriptor's lock is in the way.
bool try_lock(int fd, ByteRange range);

/// Drops the descriptor's locks, even if a ring or a child process still has a copy of it.
void unlock_all(int fd);

/// One of the write locks that other descriptors have within `range`.
std::optional<ByteRange> write_lock_in(int fd, ByteRange range);

}  // namespace headrace::detail
