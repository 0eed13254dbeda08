#pragma once

// Puts the system into the states that the guards must notice. Failures throw.

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace headrace::test {

/// Runs a program such as mkfs.ext4, which must succeed. There is no shell.
void run_tool(std::vector<std::string> arguments, const std::string& input = "");

/// Puts `data` into an existing file or device.
void write_at(const std::string& path, std::uint64_t offset, std::span<const std::byte> data);

std::size_t open_descriptors();

/// Gives up root, if the process has it. For a `Child`.
void become_plain_user();

/// Makes every later `read` and `pread` fail with EIO. For a `Child`.
void fail_all_reads();

/// A mount that only this process and its children see, so that it cannot outlive them.
class Mount {
 public:
  /// Why this process cannot mount. Empty if it can.
  static std::optional<std::string> unavailable();

  Mount(const std::string& source, std::string target, const std::string& type,
        const std::string& options = "");
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

 private:
  std::string target_;
};

/// A forked process that runs `work`, and then stays alive until this is destroyed, which kills it.
class Child {
 public:
  /// Returns once `work` has.
  explicit Child(const std::function<std::string()>& work);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  /// What `work` returned, or "code: message" of the `Error` that it threw.
  const std::string& outcome() const { return outcome_; }

 private:
  pid_t pid_ = -1;
  std::string outcome_;
};

}  // namespace headrace::test
