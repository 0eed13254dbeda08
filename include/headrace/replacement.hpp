#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>

#include "headrace/temp_file.hpp"

namespace headrace {

/// A file that is to be made or replaced, as it is beforehand.
struct Destination {
  /// As the user wrote it.
  std::string name;
  /// What errors say cannot be done, such as "copy to it".
  std::string action;
  /// Absolute, with symbolic links followed, also one that leads to nothing yet.
  std::filesystem::path path;
  std::optional<struct stat> existing;

  /// Throws if something other than a regular file is there.
  static Destination inspect(const std::string& name, const std::string& action);
};

/// A new file that takes the destination's place on `commit`. Until then nothing there changes.
class Replacement {
 public:
  /// Throws if the destination may not be replaced. A file that is new gets `new_mode` under the
  /// umask; one that replaces another gets that one's owner and permissions.
  Replacement(Destination destination, bool overwrite, mode_t new_mode);

  const TempFile& file() const { return file_; }

  /// Flushes the new file and puts it in place, atomically and durably.
  void commit();

 private:
  void take_owner() const;
  void take_access_list() const;
  bool may_replace() const;

  Destination destination_;
  bool overwrite_;
  TempFile file_;
  mode_t final_mode_ = 0;
};

}  // namespace headrace
