#include "support/loop_device.hpp"

#include <endian.h>
#include <fcntl.h>
#include <linux/blkpg.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <cstring>
#include <fstream>
#include <system_error>

namespace headrace::test {
namespace {

using detail::UniqueFd;

void check(bool ok, const std::string& what) {
  if (!ok) throw std::system_error(errno, std::generic_category(), what);
}

UniqueFd open_or_throw(const std::string& path, int flags) {
  UniqueFd fd(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  check(fd.get() >= 0, path);
  return fd;
}

void write_mbr(int image, const LoopOptions& options, const std::vector<std::uint64_t>& starts) {
  constexpr std::uint32_t kLinuxType = 0x83;
  std::array<unsigned char, 512> sector{};
  for (std::size_t i = 0; i < options.partitions.size(); ++i) {
    const std::array<std::uint32_t, 4> entry = {
        0, htole32(kLinuxType),
        htole32(static_cast<std::uint32_t>(starts[i + 1] / options.sector_size)),
        htole32(static_cast<std::uint32_t>(options.partitions[i] / options.sector_size))};
    std::memcpy(&sector.at(446 + i * sizeof entry), entry.data(), sizeof entry);
  }
  sector[510] = 0x55;
  sector[511] = 0xaa;
  check(::pwrite(image, sector.data(), sector.size(), 0) == std::ssize(sector), "write the MBR");
}

}  // namespace

std::optional<std::string> LoopDevice::unavailable() {
  if (::geteuid() != 0) return "loop devices need root";
  try {
    open_or_throw("/dev/loop-control", O_RDWR);
    return std::nullopt;
  } catch (const std::system_error& error) {
    return std::string("no loop devices here: ") + error.what();
  }
}

LoopDevice::LoopDevice(const LoopOptions& options)
    : image_(options.over.empty() ? folder_ / "image" : options.over) {
  std::uint64_t start = kMiB;
  for (const std::uint64_t size : options.partitions) {
    starts_.push_back(start);
    start += size;
  }
  const UniqueFd device = attach(options);
  add_partitions(device.get(), options);
  // Read-only, so that the fixture does not show up among the device's writers.
  keep_attached_ = open_or_throw(path(), O_RDONLY);
}

UniqueFd LoopDevice::attach(const LoopOptions& options) {
  const UniqueFd backing = open_or_throw(image(), O_RDWR | O_CREAT);
  if (options.over.empty()) {
    check(::ftruncate(backing.get(), static_cast<off_t>(options.size)) == 0, image());
  }
  if (!options.partitions.empty()) write_mbr(backing.get(), options, starts_);

  loop_config config{};
  config.fd = static_cast<std::uint32_t>(backing.get());
  config.block_size = options.sector_size;
  config.info.lo_offset = options.offset;
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN;
  if (options.read_only) config.info.lo_flags |= LO_FLAGS_READ_ONLY;

  const UniqueFd control = open_or_throw("/dev/loop-control", O_RDWR);
  // Another process may take the free device first.
  for (int attempts_left = 1000;; --attempts_left) {
    const int number = ::ioctl(control.get(), LOOP_CTL_GET_FREE);
    check(number >= 0, "find a free loop device");
    paths_ = {node("loop" + std::to_string(number))};
    UniqueFd device(::open(path().c_str(), O_RDWR | O_CLOEXEC));
    if (device && ::ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) return device;
    check((errno == EBUSY || errno == ENXIO) && attempts_left > 0, "attach " + path());
    ::usleep(1000);
  }
}

void LoopDevice::add_partitions(int device, const LoopOptions& options) {
  const std::string disk = std::filesystem::path(path()).filename();
  for (unsigned number = 1; number <= options.partitions.size(); ++number) {
    blkpg_partition partition{};
    partition.start = static_cast<long long>(start(number));
    partition.length = static_cast<long long>(options.partitions[number - 1]);
    partition.pno = static_cast<int>(number);
    blkpg_ioctl_arg request{BLKPG_ADD_PARTITION, 0, sizeof partition, &partition};
    // A kernel that reads partition tables itself has added it already.
    check(::ioctl(device, BLKPG, &request) == 0 || errno == EBUSY, "add a partition to " + disk);
    paths_.push_back(node(disk + "p" + std::to_string(number)));
  }
}

/// A container's /dev does not gain nodes for new devices, so there they are made by hand.
std::string LoopDevice::node(const std::string& kernel_name) const {
  if (std::filesystem::exists("/dev/" + kernel_name)) return "/dev/" + kernel_name;
  unsigned major_number = 0;
  unsigned minor_number = 0;
  char colon = 0;
  std::ifstream("/sys/class/block/" + kernel_name + "/dev") >> major_number >> colon >>
      minor_number;
  std::string own = folder_ / kernel_name;
  check(::mknod(own.c_str(), S_IFBLK | 0600, makedev(major_number, minor_number)) == 0 ||
            errno == EEXIST,
        own);
  return own;
}

}  // namespace headrace::test
