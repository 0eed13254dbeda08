#include "segment/block/users.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "segment/block/sharing/locks.hpp"
#include "segment/block/topology.hpp"

namespace headrace::detail {
namespace {

using Row = std::vector<std::string>;

/// The devices whose claims collide with a claim on `device`, and what to call each.
std::map<dev_t, std::string> relatives_of(dev_t device) {
  std::map<dev_t, std::string> relatives{{device, "it"}};
  const dev_t disk = disk_of(device);
  relatives.emplace(disk, "its disk " + kernel_name(disk));
  for (const dev_t partition : partitions_of(device)) {
    relatives.emplace(partition, "its partition " + kernel_name(partition));
  }
  return relatives;
}

/// The kernel's tables write blanks and backslashes in a path as three octal digits.
std::string unescape(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    const std::string digits = text.substr(at + 1, 3);
    if (digits.size() == 3 && digits.find_first_not_of("01234567") == std::string::npos) {
      text.replace(at, 4, 1, static_cast<char>(std::stoi(digits, nullptr, 8)));
    }
  }
  return text;
}

std::vector<Row> read_table(const char* path) {
  std::vector<Row> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Row& row = rows.emplace_back();
    for (std::string word; words >> word;) row.push_back(unescape(word));
  }
  return rows;
}

/// The block device at `path`, or zero. It does not wait for a network file system's server.
dev_t block_device_at(const std::string& path) {
  struct statx status {};
  const bool found =
      path.starts_with('/') && ::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT,
                                       STATX_TYPE, &status) == 0;
  return found && S_ISBLK(status.stx_mode) ? makedev(status.stx_rdev_major, status.stx_rdev_minor)
                                           : 0;
}

/// A row of mountinfo has the device's number third, and the source second after a "-". Btrfs and
/// FUSE give a number of their own, so that only the source tells.
bool mounts(const Row& row, dev_t device) {
  const auto dash = std::find(row.begin(), row.end(), "-");
  if (dash - row.begin() < 6 || row.end() - dash < 3) return false;
  if (row[2].starts_with("0:")) return block_device_at(dash[2]) == device;
  return row[2] == fmt::format("{}:{}", major(device), minor(device));
}

/// The write lock in a descriptor's fdinfo, whose row ends with its first and last byte.
std::optional<ByteRange> write_lock_of(const std::filesystem::path& fdinfo) {
  for (const Row& row : read_table(fdinfo.c_str())) {
    if (row.size() != 9 || row[0] != "lock:" || row[2] != "OFDLCK" || row[4] != "WRITE") continue;
    const std::uint64_t first = std::strtoull(row[7].c_str(), nullptr, 10);
    const std::uint64_t last = std::strtoull(row[8].c_str(), nullptr, 10);
    if (row[8] != "EOF") return ByteRange{first, last - first + 1};
  }
  return std::nullopt;
}

void add_once(std::vector<std::string>& phrases, std::string phrase) {
  if (std::find(phrases.begin(), phrases.end(), phrase) == phrases.end()) {
    phrases.push_back(std::move(phrase));
  }
}

}  // namespace

std::vector<std::string> kernel_users(dev_t device) {
  const std::vector<Row> mount_table = read_table("/proc/self/mountinfo");
  const std::vector<Row> swap_table = read_table("/proc/swaps");
  std::vector<std::string> users;
  for (const auto& [relative, subject] : relatives_of(device)) {
    for (const Row& row : mount_table) {
      if (mounts(row, relative)) add_once(users, subject + " is mounted at " + row[4]);
    }
    for (const Row& row : swap_table) {
      if (!row.empty() && block_device_at(row[0]) == relative) {
        users.push_back(subject + " is in use as swap");
      }
    }
    for (const std::string& holder : holders_of(relative)) {
      users.push_back(fmt::format("{} is held by {}", subject, holder));
    }
  }
  return users;
}

ProcessUsers process_users(dev_t device, int own_fd) {
  const std::map<dev_t, std::string> relatives = relatives_of(device);
  const std::string own_pid = std::to_string(::getpid());
  ProcessUsers users;
  for (const std::string& pid : names_in("/proc")) {
    if (pid.find_first_not_of("0123456789") != std::string::npos) continue;
    const std::filesystem::path process = "/proc/" + pid;
    for (const std::string& fd : names_in(process / "fd")) {
      if (pid == own_pid && fd == std::to_string(own_fd)) continue;
      const std::string link = process / "fd" / fd;
      const auto relative = relatives.find(block_device_at(link));
      // The link's own permissions mirror the descriptor's access mode. O_PATH has none.
      struct stat access {};
      if (relative == relatives.end() || ::lstat(link.c_str(), &access) != 0 ||
          (access.st_mode & (S_IRUSR | S_IWUSR)) == 0) {
        continue;
      }
      const bool writes = (access.st_mode & S_IWUSR) != 0;
      const std::optional<ByteRange> range = write_lock_of(process / "fdinfo" / fd);
      if (range && range->offset >= kLockSpan) continue;  // It serves only to share the claim.
      add_once(
          writes ? users.writers : users.readers,
          fmt::format(
              "{} is open for {} in {}process {} ({}){}", relative->second,
              writes ? "writing" : "reading", pid == own_pid ? "this " : "", pid,
              first_line(process / "comm"),
              range ? fmt::format(" with ?offset={}&size={}", range->offset, range->size) : ""));
    }
  }
  return users;
}

}  // namespace headrace::detail
