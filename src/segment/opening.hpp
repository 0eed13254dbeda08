#pragma once

// What the kinds of segment share while they open.

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.hpp"
#include "headrace/error.hpp"
#include "segment/storage.hpp"

namespace headrace::detail {

/// Something that is being done to a segment. Its errors read "`name`: cannot `verb`: why".
class Action {
 public:
  Action(std::string_view name, std::string_view verb);

  [[noreturn]] void refuse(Code code, std::string_view why, int system_errno = 0) const;
  [[noreturn]] void fail(int system_errno) const;

  /// Fails with `errno` if `result`, which a system call has just returned, is negative.
  void check(std::int64_t result) const;

  /// What its errors begin with.
  const std::string& context() const { return context_; }

 private:
  std::string context_;
};

/// The arguments of one `open_storage`.
struct Opening {
  std::string_view name;
  SegmentName parsed;
  Mode mode;
  OpenOptions options;
  Action action;

  bool writable() const { return mode != Mode::read; }
  /// `O_RDONLY` or `O_RDWR`.
  int access() const;

  /// An `O_PATH` descriptor for the path, which has been checked to be of the name's kind. That
  /// opens nothing, so a FIFO cannot block and a tape does not rewind.
  UniqueFd locate() const;
};

std::unique_ptr<Storage> open_file(const Opening& opening);
std::unique_ptr<Storage> open_block(const Opening& opening);
std::unique_ptr<Storage> open_volume(const Opening& opening);

/// Opens the inode behind `fd` again, whatever its path names by now. Sets `errno` on failure.
UniqueFd reopen(int fd, int flags);

struct stat status_of(int fd, const Action& action);

struct DirectAlignment {
  /// Zero if there is no direct I/O.
  std::uint32_t offset = 0;
  std::uint32_t memory = 0;
};

/// Empty if the kernel or the file system does not say.
std::optional<DirectAlignment> reported_alignment(int fd);

}  // namespace headrace::detail
