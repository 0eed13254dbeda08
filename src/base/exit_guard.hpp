#pragma once

namespace headrace::detail {

/// Holds off the teardown of vendors' libraries at exit, under which a call from one of our threads
/// would crash. Make the call only while one lives and is true.
class ExitGuard {
 public:
  /// Call it once a library has started. Exit handlers run in reverse, so ours then runs before
  /// its.
  static void install();

  ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard();

  /// False once the process is exiting.
  explicit operator bool() const { return entered_; }

 private:
  bool entered_;
};

}  // namespace headrace::detail
