#pragma once

#include <memory>

#include "base/unique_fd.hpp"

namespace headrace::detail {

/// Remembers the process that made an object. Threads do not survive `fork`, so a child must
/// neither use nor tear down what its parent made.
class ProcessMark {
 public:
  ProcessMark();

  bool forked() const;

  /// Throws `invalid_argument` in a child.
  void check() const;

 private:
  unsigned generation_;
};

/// While this lives, a forked child closes its copy of `fd` at once. Otherwise the child would keep
/// a device's claim for as long as it lives. Destroy it before closing `fd`.
class CloseOnFork {
 public:
  explicit CloseOnFork(int fd);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  int fd_;
};

/// Owns a descriptor that a forked child closes at once.
class UnforkedFd {
 public:
  UnforkedFd() = default;
  /// Leaves `errno` alone if `fd` is empty.
  explicit UnforkedFd(UniqueFd fd)
      : owned_(fd ? std::make_unique<Owned>(std::move(fd)) : nullptr) {}

  int get() const { return owned_ ? owned_->fd.get() : -1; }
  explicit operator bool() const { return owned_ != nullptr; }

 private:
  struct Owned {
    explicit Owned(UniqueFd opened) : fd(std::move(opened)), in_child(fd.get()) {}

    UniqueFd fd;
    CloseOnFork in_child;
  };

  std::unique_ptr<Owned> owned_;
};

}  // namespace headrace::detail
