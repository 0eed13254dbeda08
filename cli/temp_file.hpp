#pragma once

#include <sys/types.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cli/hidden_name.hpp"
#include "headrace/error.hpp"

namespace headrace::cli {

/// Passes on a system call's result, or throws "`context`: the cause" if it is negative.
template <typename Result>
Result check(Result result, std::string_view context) {
  if (result < 0) throw Error::from_errno(errno, context);
  return result;
}

/// Owns the result of `open`.
class Descriptor {
 public:
  Descriptor(int fd, std::string_view context);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

/// A new file that is gone when the process ends, unless it is published. Only one may exist at a
/// time.
///
/// It has no name, so even SIGKILL leaves nothing. On a file system without `O_TMPFILE` it has a
/// hidden one, which SIGHUP, SIGINT, SIGQUIT and SIGTERM remove.
class TempFile {
 public:
  /// `mode` is as for `open`. Errors call the file `label`.
  TempFile(const std::filesystem::path& folder, mode_t mode, std::string label);

  int fd() const { return file_.get(); }

  /// The name under which an engine opens it.
  std::string path() const;

  /// The same error, with the label where it had `path()`.
  Error relabel(const Error& error) const;

  /// Gives up publishing, and so any need for a name.
  void remove_name() { name_.reset(); }

  /// Makes its bytes, owner and permissions durable.
  void flush() const;

  /// Makes the flushed file appear in its folder as `name`, atomically and durably. Returns false
  /// if the name is taken, unless `replace` is set.
  [[nodiscard]] bool publish(const std::string& name, bool replace);

 private:
  int create(mode_t mode);
  int link_as(const char* name) const;
  int move_to(const char* name, bool replace);

  std::string label_;
  std::string cannot_create_;
  Descriptor folder_;
  std::optional<HiddenName> name_;
  Descriptor file_;
};

}  // namespace headrace::cli
