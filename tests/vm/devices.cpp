#include "vm/devices.hpp"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <system_error>

#include "segment/block/topology.hpp"
#include "segment/system.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

namespace fs = std::filesystem;
using detail::UniqueFd;

void check(bool ok, const std::string& what) {
  if (!ok) throw std::system_error(errno, std::generic_category(), what);
}

UniqueFd open_node(const std::string& path, int flags) {
  UniqueFd fd(::open(path.c_str(), flags | O_CLOEXEC));
  check(fd.get() >= 0, path);
  return fd;
}

}  // namespace

std::string guest_drive(const std::string& name) { return fs::canonical("/dev/vm/" + name); }

fs::path sys_folder(const std::string& node) {
  return "/sys/class/block" / fs::path(node).filename();
}

void set(const fs::path& file, const std::string& value) {
  check(::write(open_node(file, O_WRONLY).get(), value.data(), value.size()) == std::ssize(value),
        file.string() + " = " + value);
}

Bytes peek(const std::string& node, std::uint64_t size) {
  const Buffer buffer(size);
  const UniqueFd device = open_node(node, O_RDONLY | O_DIRECT);
  check(::pread(device.get(), buffer.data(), size, 0) == static_cast<ssize_t>(size),
        "read " + node);
  return {buffer.data(), buffer.data() + size};
}

void poke(const std::string& node, std::span<const std::byte> data) {
  const Buffer buffer(data.size());
  buffer.store(0, data);
  const UniqueFd device = open_node(node, O_WRONLY | O_DIRECT | O_SYNC);
  check(::pwrite(device.get(), buffer.data(), data.size(), 0) == std::ssize(data), "write " + node);
}

std::string await_namespace(const std::string& serial) {
  std::string node;
  const auto found = [&] {
    ::usleep(5000);
    return std::ranges::any_of(detail::names_in("/sys/block"), [&](const std::string& name) {
      node = "/dev/" + name;
      return detail::first_line(sys_folder(node) / "device/serial").starts_with(serial + " ") &&
             UniqueFd(::open(node.c_str(), O_RDONLY | O_CLOEXEC));
    });
  };
  if (!eventually(found)) throw std::runtime_error("no namespace of " + serial + " appeared");
  return node;
}

Partition::Partition(std::string disk, std::uint64_t start, std::uint64_t size)
    : disk_(std::move(disk)), start_(start) {
  // The kernel looks for a table on a new disk in the background, and drops partitions that nobody
  // has open.
  const auto added = [&] {
    change(BLKPG_ADD_PARTITION, size);
    keep_ = UniqueFd(::open(node().c_str(), O_RDONLY | O_CLOEXEC));
    return keep_.get() >= 0;
  };
  check(eventually(added), "partition " + disk_);
}

Partition::~Partition() {
  keep_ = {};
  // A killed process's io_uring may have it open for a moment longer.
  EXPECT_TRUE(eventually([&] { return change(BLKPG_DEL_PARTITION, 0) || errno != EBUSY; }));
}

void Partition::resize(std::uint64_t size) const {
  check(change(BLKPG_RESIZE_PARTITION, size), "resize " + node());
}

bool Partition::change(int operation, std::uint64_t size) const {
  blkpg_partition partition{};
  partition.start = static_cast<long long>(start_);
  partition.length = static_cast<long long>(size);
  partition.pno = 1;
  blkpg_ioctl_arg request{operation, 0, sizeof partition, &partition};
  const UniqueFd disk(::open(disk_.c_str(), O_RDONLY | O_CLOEXEC));
  return disk && ::ioctl(disk.get(), BLKPG, &request) == 0;
}

Mapping::Mapping(std::string name, const std::string& table) : name_(std::move(name)) {
  run_tool({"dmsetup", "create", name_, "--uuid", "HR-" + name_}, table);
}

Mapping::~Mapping() { EXPECT_NO_THROW(run_tool({"dmsetup", "remove", "--retry", name_})); }

void Mapping::stall() const { run_tool({"dmsetup", "suspend", "--nolockfs", name_}); }

void Mapping::resume() const { run_tool({"dmsetup", "resume", name_}); }

void Mapping::replace_table(const std::string& table) const {
  run_tool({"dmsetup", "load", name_}, table);
  resume();
}

VolatileDisk::VolatileDisk(bool can_discard) {
  fs::create_directory(config_);
  set(config_ / "size", "4");
  set(config_ / "memory_backed", "1");
  set(config_ / "cache_size", "16");
  set(config_ / "discard", can_discard ? "1" : "0");
  power(true);
}

VolatileDisk::~VolatileDisk() { ::rmdir(config_.c_str()); }

void VolatileDisk::power(bool on) const { set(config_ / "power", on ? "1" : "0"); }

SpareController::SpareController(unsigned number) : serial_("HR-SPARE" + std::to_string(number)) {
  // That is the controller's own folder, or its subsystem's, which has a link to it.
  const fs::path parent = sys_folder(node()) / "device";
  address_ = detail::first_line(parent / "address");
  for (const std::string& name : detail::names_in(parent)) {
    if (address_.empty()) address_ = detail::first_line(parent / name / "address");
  }
}

SpareController::~SpareController() { EXPECT_NO_THROW(plug_in()); }

void SpareController::unplug() {
  set("/sys/bus/pci/drivers/nvme/unbind", address_);
  plugged_in_ = false;
}

void SpareController::plug_in() {
  if (!std::exchange(plugged_in_, true)) set("/sys/bus/pci/drivers/nvme/bind", address_);
  const fs::path link = "/dev/vm/spare-" + serial_.substr(serial_.size() - 1);
  fs::remove(link);
  fs::create_symlink(node(), link);
}

void swap_names(SpareController& first, SpareController& second) {
  const bool first_is_lower = first.node() < second.node();
  first.unplug();
  second.unplug();
  (first_is_lower ? second : first).plug_in();
  (first_is_lower ? first : second).plug_in();
}

}  // namespace headrace::test
