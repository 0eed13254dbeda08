#pragma once

#include <optional>

#include "base/fork.hpp"
#include "segment/block/sharing/holder.hpp"
#include "segment/opening.hpp"

namespace headrace::detail {

/// A block device that is open for writing, under the kernel's exclusive claim. A whole device is
/// claimed alone. A range shares one claim with all other ranges, in this process and in others.
class Claim {
 public:
  /// Reopens the device behind `found` with `flags`. Throws `busy`, with who is in the way.
  Claim(const Opening& opening, int found, int flags);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  /// Keeps the others out of `range`, which must come before any write. Throws `busy`.
  void reserve(ByteRange range, const Action& action) const;

  /// To write through.
  int fd() const { return fd_.get(); }
  /// What has the claim, or -1 if `fd` itself has.
  int shared_fd() const { return holder_ ? holder_->claim() : -1; }

 private:
  std::optional<Holder> holder_;
  UnforkedFd fd_;
};

}  // namespace headrace::detail
