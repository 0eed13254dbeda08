#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

enum class SegmentKind : std::uint8_t { file, block, volume };

/// "file", "block" or "volume", as in a segment's name.
std::string_view to_string(SegmentKind kind);

enum class Mode : std::uint8_t {
  /// "r"
  read,
  /// "r+": an existing file or device.
  read_write,
  /// "w": a new or empty file, preallocated to `OpenOptions::size` and filled with zeros.
  create,
};

/// Reads "r", "r+" or "w". Throws `invalid_argument` for anything else.
Mode parse_mode(std::string_view text);

enum class Cache : std::uint8_t {
  /// "auto": on a file, read what is cached from the page cache, and do the rest directly. On a
  /// device, always direct.
  automatic,
  /// "bypass": direct I/O wherever it is possible.
  bypass,
  /// "use": everything through the page cache.
  use,
};

/// Reads "auto", "bypass" or "use". Throws `invalid_argument` for anything else.
Cache parse_cache(std::string_view text);

struct OpenOptions {
  /// The size of the file that `Mode::create` makes. Other modes refuse it.
  std::optional<std::uint64_t> size{};
  /// Allows `Mode::create` to empty a file, and writing to a device that has a signature.
  bool overwrite = false;
  /// Refuses unaligned requests with `misaligned`, where they would be bounced.
  bool strict_alignment = false;
  Cache cache = Cache::automatic;
};

/// A segment's name, taken apart.
struct SegmentName {
  SegmentKind kind = SegmentKind::file;
  std::string path;
  /// The range that `?offset=&size=` selects. With no size it runs to the end.
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size{};
  /// A volume's `?host=`: whose paths to take from a Mooncake descriptor. Empty for this host's.
  std::string host{};

  /// Reads `file:///path`, `block:///path?offset=1GiB&size=4GiB`, `volume:///path` or a plain path.
  /// Throws `invalid_argument` or `unsupported`.
  static SegmentName parse(std::string_view name);
};

/// Why a transport does or does not serve a segment.
struct RouteChoice {
  std::string transport;
  /// Empty for the transport that was chosen.
  std::string passed_over_because;
  /// For a transport that reaches accelerators by itself, such as cuFile: "direct", "compatibility"
  /// or "refused"; or "unprobed" until accelerator memory has needed it. Otherwise empty.
  std::string mode{};
};

/// What is known of a segment at the time of asking.
struct SegmentInfo {
  std::string name;
  SegmentKind kind = SegmentKind::file;
  std::uint64_t size = 0;
  /// What offsets and lengths, and what addresses, must be multiples of to avoid a bounce.
  std::uint32_t alignment = 0;
  std::uint32_t memory_alignment = 0;
  bool direct_io = false;
  /// Who uses the device, such as "its partition nvme1n1p2 is mounted at /home".
  std::vector<std::string> users;
  /// What is on the device, such as "ext4 file system".
  std::vector<std::string> signatures;
  /// The device-mapper, RAID and cache devices that are built on the device or on its partitions,
  /// such as "dm-0 (vg-home)".
  std::vector<std::string> holders;
  /// What the drive calls itself. Empty if it does not say.
  std::string model;
  std::string serial;
  /// Printable ASCII that names the device across boots and renames, such as
  /// "nvme:eui.0025388b91c0e1a4". Empty if it has no such identity.
  std::string stable_id;
  /// For an NVMe namespace: "pcie", "tcp", "rdma", "fc" or "loop", with commas between them if the
  /// paths differ; the subsystem's NQN; and each path, such as "nvme1 pcie 0000:5e:00.0 live".
  std::string nvme_transport;
  std::string nvme_subsystem;
  std::vector<std::string> nvme_paths;
  /// The node that the device is attached to, if the kernel tells.
  std::optional<unsigned> numa_node{};
  /// False for a device that can deallocate but has no command for zeroing. There, a discarded
  /// range may read as anything, even differently each time, until it is written.
  bool discard_zeroes = true;
  /// The bytes of a file that are in the page cache, if the kernel tells.
  std::optional<std::uint64_t> cached_bytes{};
  /// The transport that serves large requests with host memory, and the verdict on each one.
  std::string transport;
  std::vector<RouteChoice> route;
  /// A volume's stripe, or zero if it is joined; and its members, each with the `size` that the
  /// volume uses of it. A volume's `transport` and `route` are those of its first member.
  std::uint64_t stripe = 0;
  std::vector<SegmentInfo> members;
};

}  // namespace headrace
