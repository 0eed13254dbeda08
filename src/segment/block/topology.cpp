#include "segment/block/topology.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/loop.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/unique_fd.hpp"

namespace headrace::detail {
namespace {

namespace fs = std::filesystem;

bool is_partition(const fs::path& folder) { return !first_line(folder / "partition").empty(); }

dev_t device_at(const fs::path& folder) {
  unsigned major_number = 0;
  unsigned minor_number = 0;
  char colon = 0;
  std::istringstream(first_line(folder / "dev")) >> major_number >> colon >> minor_number;
  return makedev(major_number, minor_number);
}

/// Empty unless /dev has a node for it under its usual name.
UniqueFd open_by_number(dev_t device) {
  const std::string path = "/dev/" + kernel_name(device);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISBLK(status.st_mode) || status.st_rdev != device)
    return {};
  return UniqueFd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

fs::path folder_of(dev_t device) {
  return fmt::format("/sys/dev/block/{}:{}", major(device), minor(device));
}

std::string kernel_name(dev_t device) {
  std::error_code ignored;
  return fs::read_symlink(folder_of(device), ignored).filename();
}

dev_t disk_of(dev_t device) {
  const fs::path folder = folder_of(device);
  return is_partition(folder) ? device_at(folder / "..") : device;
}

std::uint64_t start_on_disk(dev_t device) {
  std::uint64_t sectors = 0;
  std::istringstream(first_line(folder_of(device) / "start")) >> sectors;
  return sectors * 512;  // Whatever the device's sector size is.
}

std::vector<dev_t> partitions_of(dev_t device) {
  const fs::path folder = folder_of(device);
  std::vector<dev_t> partitions;
  for (const std::string& name : names_in(folder)) {
    if (is_partition(folder / name)) partitions.push_back(device_at(folder / name));
  }
  return partitions;
}

std::vector<std::string> holders_of(dev_t device) {
  const fs::path folder = folder_of(device) / "holders";
  std::vector<std::string> holders = names_in(folder);
  for (std::string& holder : holders) {
    const std::string mapping = first_line(folder / holder / "dm/name");
    if (!mapping.empty()) holder += fmt::format(" ({})", mapping);
  }
  return holders;
}

Location location_of(dev_t device, int fd, std::uint64_t offset) {
  const Location on_disk{.device = disk_of(device), .offset = offset + start_on_disk(device)};
  if (major(on_disk.device) != LOOP_MAJOR) return on_disk;

  // The path in /sys would not do: the backing file may be deleted, or in another mount namespace.
  const UniqueFd opened = fd < 0 ? open_by_number(device) : UniqueFd();
  loop_info64 loop{};
  if (::ioctl(opened ? opened.get() : fd, LOOP_GET_STATUS64, &loop) != 0) return on_disk;
  const std::uint64_t in_backing = on_disk.offset + loop.lo_offset;
  if (loop.lo_rdevice != 0) return location_of(loop.lo_rdevice, -1, in_backing);
  return {.device = loop.lo_device, .inode = loop.lo_inode, .offset = in_backing};
}

}  // namespace headrace::detail
