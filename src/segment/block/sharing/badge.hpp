#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/fork.hpp"
#include "segment/block/sharing/locks.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {

/// A socket that shows, without giving anything away, that its owner may write a device node.
///
/// Its abstract name ends in a random number, and its owner has a write lock at that number on the
/// node. Only a descriptor that is open for writing can take such a lock, and only one socket in a
/// network namespace can have the name. So nobody can borrow a badge, or relay its proof.
class Badge {
 public:
  /// `role` is `holders` or `askers`. `node` may be any descriptor for the node.
  Badge(int node, LockSpace role, const Action& action);
  Badge(const Badge&) = delete;
  Badge& operator=(const Badge&) = delete;
  ~Badge();

  /// Does not block.
  int socket() const { return socket_.get(); }
  /// The descriptor that has the lock.
  int locker() const { return locker_.get(); }

  /// False if that holder is gone, or has too many waiting already.
  bool connect_to(std::uint64_t holder) const;

  /// Whether the other end of `connection` is a badge of the other role, for the same node.
  bool vouches_for_peer(int connection) const;

 private:
  ByteRange lock_for(LockSpace role, std::uint64_t number) const;

  dev_t device_;
  LockSpace role_;
  std::uint64_t network_ = 0;
  UnforkedFd socket_;
  UnforkedFd locker_;
};

/// The numbers of the sockets in this network namespace that say they hold the device, shuffled.
std::vector<std::uint64_t> find_holders(dev_t device);

}  // namespace headrace::detail
