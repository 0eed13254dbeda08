#pragma once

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

}  // namespace headrace::detail
