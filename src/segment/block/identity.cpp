#include "segment/block/identity.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <set>
#include <sstream>

#include "segment/block/topology.hpp"

namespace headrace::detail {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// Drives pad their strings with blanks or zeros.
std::string trimmed(std::string_view text) {
  constexpr std::string_view kPadding(" \n\0", 3);
  const std::size_t begin = text.find_first_not_of(kPadding);
  if (begin == std::string_view::npos) return "";
  return std::string(text.substr(begin, text.find_last_not_of(kPadding) + 1 - begin));
}

std::string attribute(const fs::path& file) { return trimmed(contents_of(file)); }

/// So that an identity comes back unchanged from JSON, whatever bytes a path or a drive has.
std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '%';
    result += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02x}", byte);
  }
  return result;
}

std::string loop_id(const fs::path& loop) {
  std::string path = contents_of(loop / "backing_file");
  if (path.ends_with('\n')) path.pop_back();
  if (path.empty() || path.ends_with(" (deleted)")) return "";
  // A device's path lasts no longer than its name does.
  struct stat status {};
  const bool on_device = ::stat(path.c_str(), &status) == 0 && S_ISBLK(status.st_mode);
  const std::string backing = on_device ? stable_id(status.st_rdev) : printable(path);
  return backing.empty() ? "" : fmt::format("loop:{}@{}", backing, attribute(loop / "offset"));
}

std::string disk_id(const fs::path& disk) {
  // NVMe's wwid is the first that the namespace has of UUID, NGUID, EUI-64, and serial with NSID.
  static constexpr std::array<std::pair<const char*, const char*>, 5> kSources = {{
      {"nvme", "wwid"},
      {"scsi", "device/wwid"},
      {"virtio", "serial"},
      {"dm", "dm/uuid"},
      {"md", "md/uuid"},
  }};
  // What an array with no superblock has.
  constexpr std::string_view kNilUuid = "00000000-0000-0000-0000-000000000000";
  for (const auto& [kind, file] : kSources) {
    const std::string id = attribute(disk / file);
    if (!id.empty() && id != kNilUuid) return fmt::format("{}:{}", kind, printable(id));
  }
  return loop_id(disk / "loop");
}

std::string serial_of(const fs::path& disk) {
  for (const char* file : {"device/serial", "serial"}) {
    if (std::string serial = attribute(disk / file); !serial.empty()) return serial;
  }
  constexpr std::size_t kHeaderBytes = 4;
  const std::string scsi_page = contents_of(disk / "device/vpd_pg80");
  return trimmed(scsi_page.substr(std::min(kHeaderBytes, scsi_page.size())));
}

/// A namespace's `device` is its controller, or under multipath its subsystem. That has a link to
/// each controller, and those that reach the namespace have a hidden disk for it.
std::vector<fs::path> controllers_of(const fs::path& disk) {
  const std::string nsid = attribute(disk / "nsid");
  if (nsid.empty()) return {};
  const fs::path parent = disk / "device";
  std::vector<fs::path> candidates{parent};
  for (const std::string& name : names_in(parent)) {
    if (name.starts_with("nvme")) candidates.push_back(parent / name);
  }
  std::erase_if(candidates, [&](const fs::path& folder) {
    return attribute(folder / "transport").empty() ||
           std::ranges::none_of(names_in(folder), [&](const std::string& name) {
             return attribute(folder / name / "nsid") == nsid;
           });
  });
  return candidates;
}

fs::path resolved(const fs::path& link) {
  std::error_code ignored;
  return fs::canonical(link, ignored);
}

/// That of the nearest folder above that has one. The kernel writes -1 for none.
std::optional<unsigned> numa_node_of(const fs::path& device) {
  for (fs::path folder = resolved(device); folder.has_relative_path();
       folder = folder.parent_path()) {
    const std::string text = attribute(folder / "numa_node");
    unsigned node = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), node).ec == std::errc()) {
      return node;
    }
  }
  return std::nullopt;
}

void describe_paths(const fs::path& disk, SegmentInfo& info) {
  std::set<std::string> transports;
  for (const fs::path& controller : controllers_of(disk)) {
    const std::string transport = attribute(controller / "transport");
    transports.insert(transport);
    info.nvme_paths.push_back(fmt::format("{} {} {} {}", resolved(controller).filename().string(),
                                          transport, attribute(controller / "address"),
                                          attribute(controller / "state")));
    if (!info.numa_node) info.numa_node = numa_node_of(controller);
  }
  info.nvme_transport = fmt::format("{}", fmt::join(transports, ","));
}

}  // namespace

std::string stable_id(dev_t device) {
  const dev_t disk = disk_of(device);
  std::string id = disk_id(folder_of(disk));
  if (!id.empty() && disk != device) id += fmt::format("/part@{}", start_on_disk(device));
  return id;
}

void identify(dev_t device, SegmentInfo& info) {
  info.holders = holders_of(device);
  for (const dev_t partition : partitions_of(device)) {
    std::ranges::move(holders_of(partition), std::back_inserter(info.holders));
  }
  const fs::path disk = folder_of(disk_of(device));
  info.model = attribute(disk / "device/model");
  info.serial = serial_of(disk);
  info.stable_id = stable_id(device);
  info.nvme_subsystem = attribute(disk / "device/subsysnqn");
  info.numa_node = numa_node_of(disk);
  describe_paths(disk, info);
}

}  // namespace headrace::detail
