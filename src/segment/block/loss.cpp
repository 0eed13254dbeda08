#include "segment/block/loss.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "segment/block/topology.hpp"

namespace headrace::detail {
namespace {

/// A partition keeps its size when its disk goes. Its number is not given out while it is open.
bool unlisted(int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) return false;
  const std::filesystem::path folder = folder_of(status.st_rdev);
  return ::access(folder.c_str(), F_OK) != 0 && errno == ENOENT &&
         !names_in(folder.parent_path()).empty();
}

}  // namespace

std::optional<Error> find_loss(int fd, std::uint64_t end, std::string_view context) {
  std::uint64_t capacity = 0;
  if (::ioctl(fd, BLKGETSIZE64, &capacity) != 0) return std::nullopt;
  if (capacity == 0 || unlisted(fd)) {
    return Error(Code::io,
                 fmt::format("{}: the device is gone; open it again when it is back", context),
                 ENODEV);
  }
  if (end <= capacity) return std::nullopt;
  return Error(
      Code::out_of_range,
      fmt::format("{}: the device has shrunk to {} bytes since it was opened", context, capacity));
}

}  // namespace headrace::detail
