#include "headrace/replacement.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "files/check.hpp"
#include "headrace/segment_info.hpp"

namespace headrace {
namespace {

namespace fs = std::filesystem;
using detail::check;

constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
constexpr const char* kAccessList = "system.posix_acl_access";

std::string cannot(const Destination& destination) {
  return fmt::format("{}: cannot {}", destination.name, destination.action);
}

[[noreturn]] void refuse(Code code, const Destination& destination, std::string_view why) {
  throw Error(code, fmt::format("{}: {}", cannot(destination), why));
}

std::string why_not_a_file(mode_t mode, const fs::path& path) {
  if (S_ISDIR(mode)) return "it is a folder; name a file in it";
  if (S_ISBLK(mode)) {
    return fmt::format("it is a block device; name it block://{}", fs::absolute(path).string());
  }
  return fmt::format("it is a {}, not a regular file", S_ISFIFO(mode)  ? "FIFO"
                                                       : S_ISCHR(mode) ? "character device"
                                                                       : "socket");
}

/// Passes on a destination that may be replaced, and throws for any other.
Destination approve(Destination destination, bool overwrite) {
  if (!destination.existing) return destination;
  // A rename asks only for the right to write the folder, which would get round a read-only file.
  const std::string read_only = cannot(destination) + ": it is read-only";
  check(::faccessat(AT_FDCWD, destination.path.c_str(), W_OK, AT_EACCESS), read_only);
  if (destination.existing->st_size > 0 && !overwrite) {
    refuse(Code::has_data, destination, "it is not empty; add --overwrite to replace it");
  }
  return destination;
}

}  // namespace

Destination Destination::inspect(const std::string& name, const std::string& action) {
  Destination destination{name, action, SegmentName::parse(name).path, std::nullopt};
  fs::path& path = destination.path;
  // The kernel follows the links first, so that it reports a loop or a link that policy forbids.
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      refuse(Code::invalid_argument, destination, why_not_a_file(status.st_mode, path));
    }
    destination.existing = status;
  } else if (const int cause = errno; cause != ENOENT) {
    throw Error::from_errno(cause, cannot(destination));
  }
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  // The process may change its working directory before the commit.
  path = fs::absolute(path);
  if (destination.existing && !fs::exists(path)) {
    refuse(Code::invalid_argument, destination, "it leads to a file that has no name to replace");
  }
  return destination;
}

Replacement::Replacement(Destination destination, bool overwrite, mode_t new_mode)
    : destination_(approve(std::move(destination), overwrite)),
      overwrite_(overwrite),
      file_(destination_.path.parent_path(), destination_.existing ? kPrivate : new_mode,
            destination_.name) {
  const std::string context = destination_.name + ": cannot examine the new file";
  struct stat created {};
  check(::fstat(file_.fd(), &created), context);
  final_mode_ = destination_.existing.value_or(created).st_mode & ALLPERMS;
  // The engine has to open it for writing, whatever mode it is to end with. If the file system
  // has no modes, there is nothing to change.
  ::fchmod(file_.fd(), kPrivate);
  if (destination_.existing) take_owner();
}

void Replacement::take_owner() const {
  const std::string context = destination_.name +
                              ": cannot give the new file the same owner and group; remove the "
                              "old one first, or choose another name";
  check(::fchown(file_.fd(), destination_.existing->st_uid, destination_.existing->st_gid),
        context);
}

/// With an access control list the mode's group bits are a mask. Alone they would grant more.
void Replacement::take_access_list() const {
  const std::string context = destination_.name + ": cannot keep its access control list";
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t size = ::getxattr(destination_.path.c_str(), kAccessList, list.data(), list.size());
  if (size > 0) {
    check(::fsetxattr(file_.fd(), kAccessList, list.data(), size, 0), context);
  } else {
    // The new file may have inherited one from the folder.
    ::fremovexattr(file_.fd(), kAccessList);
  }
}

/// Without consent, only the empty file that was there at the start may go.
bool Replacement::may_replace() const {
  struct stat now {};
  if (::lstat(destination_.path.c_str(), &now) != 0) return false;
  const auto& before = destination_.existing;
  return overwrite_ || (before && now.st_ino == before->st_ino && now.st_size == 0);
}

void Replacement::commit() {
  if (destination_.existing) take_access_list();
  // File systems without modes, such as FAT, refuse the call.
  if (::fchmod(file_.fd(), final_mode_) != 0 && errno != EPERM && errno != EOPNOTSUPP) {
    const int cause = errno;
    throw Error::from_errno(cause, destination_.name + ": cannot set its permissions");
  }
  file_.flush();
  if (!file_.publish(destination_.path.filename(), may_replace())) {
    refuse(Code::has_data, destination_,
           "another program wrote it meanwhile; add --overwrite to replace it");
  }
}

}  // namespace headrace
