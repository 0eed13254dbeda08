#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>

#include "cli/temp_file.hpp"

namespace headrace::cli {

/// The file that a copy is to make or replace, as it is before the copy.
struct Destination {
  /// As the user wrote it.
  std::string name;
  /// With symbolic links followed, also one that leads to nothing yet.
  std::filesystem::path path;
  std::optional<struct stat> existing;

  /// Throws if something other than a regular file is there.
  static Destination inspect(const std::string& name);
};

/// A new file that takes the destination's place on `commit`. Until then nothing there changes.
class Replacement {
 public:
  /// Throws if the destination may not be replaced. A file that is new gets `new_mode` under the
  /// umask; one that replaces another gets that one's owner and permissions.
  Replacement(Destination destination, bool overwrite, mode_t new_mode);

  const TempFile& file() const { return file_; }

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

}  // namespace headrace::cli
