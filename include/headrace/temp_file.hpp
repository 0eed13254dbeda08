#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>

#include "headrace/error.hpp"

namespace headrace {

/// A new file that is gone when the process ends, unless it is published.
///
/// It has no name, so even SIGKILL leaves nothing. On a file system without `O_TMPFILE` it has a
/// hidden one, which the destructor or `remove_all_names` removes.
class TempFile {
 public:
  /// `mode` is as for `open`. Errors call the file `label`.
  TempFile(const std::filesystem::path& folder, mode_t mode, std::string label);
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;
  ~TempFile();

  int fd() const;

  /// The name under which an engine opens it.
  std::string path() const;

  /// The same error, with the label where it had `path()`.
  Error relabel(const Error& error) const;

  /// Gives up publishing, and so any need for a name.
  void remove_name();

  /// Removes the hidden names of the process's first 64 files that have one. It is for the handler
  /// of a signal that ends the process, and is safe to call there.
  static void remove_all_names() noexcept;

  /// Makes its bytes, owner and permissions durable.
  void flush() const;

  /// Makes the flushed file appear in its folder as `name`, atomically and durably. Returns false
  /// if the name is taken, unless `replace` is set.
  [[nodiscard]] bool publish(const std::string& name, bool replace);

 private:
  struct State;

  int create(mode_t mode);
  int link_as(const char* name) const;
  int move_to(const char* name, bool replace);

  std::string label_;
  std::unique_ptr<State> state_;
};

}  // namespace headrace
