#pragma once

// How block devices stand to each other, from /sys. What cannot be read there counts as absent.

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "segment/storage.hpp"

namespace headrace::detail {

/// The names in a folder, sorted. It may vanish meanwhile, as those in /proc and /sys do.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// The first line of a file, or nothing.
std::string first_line(const std::filesystem::path& file);

/// A device's folder in /sys.
std::filesystem::path folder_of(dev_t device);

/// The kernel's name for a device, such as "nvme1n1p2".
std::string kernel_name(dev_t device);

/// The disk that a partition is on. Any other device is its own disk.
dev_t disk_of(dev_t device);

/// Where a partition begins on its disk, in bytes. Zero for any other device.
std::uint64_t start_on_disk(dev_t device);

std::vector<dev_t> partitions_of(dev_t device);

/// The device-mapper, RAID and cache devices that are built on it, such as "dm-0 (vg-home)".
std::vector<std::string> holders_of(dev_t device);

/// Where the byte at `offset` of a device finally lies. `fd` is open on that device, or -1.
Location location_of(dev_t device, int fd, std::uint64_t offset);

}  // namespace headrace::detail
