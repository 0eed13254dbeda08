#pragma once

#include <thread>

#include "segment/block/sharing/badge.hpp"

namespace headrace::detail {

/// Keeps a device's claim, and hands copies of it to those who may write the device anyway. The
/// kernel releases the claim with the last copy, so it does not matter who took it.
///
/// An asker says nothing, and gets one answer at once:
/// - with a badge for the claim's node, the claim;
/// - otherwise, if it is of the same user, an `O_PATH` descriptor for that node, which allows no
///   I/O. It may come back with a badge if the kernel lets it open that;
/// - otherwise nothing.
class Holder {
 public:
  /// `claim` was opened with `O_RDONLY | O_EXCL`.
  Holder(UnforkedFd claim, const Action& action);
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  ~Holder();

  int claim() const { return claim_.get(); }
  /// A descriptor for the claim's node that can take locks, and that dies with this process.
  int locker() const { return badge_.locker(); }

 private:
  void serve() const;

  UnforkedFd claim_;
  UniqueFd node_;
  Badge badge_;
  std::thread thread_;
};

}  // namespace headrace::detail
