#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.hpp"

namespace headrace::test {

using Arguments = std::vector<std::string>;

inline constexpr uid_t kNobody = 65534;

/// How the command ended.
struct Exit {
  /// The exit status, or the negated number of the signal that killed it.
  int status = 0;
  std::string out;
  std::string err;

  /// The value at a JSON pointer, such as "/route/0/transport", in standard output. These throw if
  /// the output is not JSON, or has no value of that type there.
  std::string text(const std::string& pointer) const;
  double number(const std::string& pointer) const;
  bool flag(const std::string& pointer) const;
};

::testing::AssertionResult succeeded(const Exit& exit);

/// For a run with --json: this status, nothing on standard output, and on standard error an object
/// with this code and with `text` in its message.
::testing::AssertionResult failed(const Exit& exit, std::string_view code, std::string_view text,
                                  int status = 1);

/// The circumstances that the command runs in.
struct Setting {
  std::string folder = "/";
  mode_t umask = 022;
  rlim_t file_size_limit = RLIM_INFINITY;
  /// Runs as `kNobody` if the test runs as root.
  bool unprivileged = false;
  /// Makes every file system answer like NFS: no `O_TMPFILE` and no `RENAME_NOREPLACE`.
  bool like_nfs = false;
  /// Descriptors to use in place of capturing the streams.
  int out = -1;
  int err = -1;
};

/// The real `headrace` program, running. The destructor kills it.
class Command {
 public:
  explicit Command(const Arguments& arguments, const Setting& setting = {});
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  void signal(int number) const;

  /// Waits until it has a file open in `folder` that is not empty, and returns a path to that.
  std::string wait_for_file_in(const std::filesystem::path& folder) const;

  Exit wait();

 private:
  detail::UniqueFd out_;
  detail::UniqueFd err_;
  pid_t pid_ = -1;
};

Exit run(const Arguments& arguments, const Setting& setting = {});

/// Polls, and throws if a minute passes.
void wait_until(const std::function<bool()>& condition);

/// The names in a folder, sorted.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// A terminal whose output can be stopped. A copy that has it as standard error then halts at its
/// progress bar, which lets a test step in at a known point.
class Terminal {
 public:
  Terminal();

  int fd() const { return device_.get(); }
  void stop() const;
  void resume() const;

  /// All that was written to it. Call once, after the command has ended.
  std::string output();

 private:
  detail::UniqueFd controller_;
  detail::UniqueFd device_;
};

}  // namespace headrace::test
