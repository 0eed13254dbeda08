#pragma once

// The guest's block devices, and ways to make them misbehave. Failures throw.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/unique_fd.hpp"
#include "support/files.hpp"

namespace headrace::test {

/// The node of one of the guest's drives, by the name that docs/testing.md gives it.
std::string guest_drive(const std::string& name);

/// A device's folder in /sys.
std::filesystem::path sys_folder(const std::string& node);

/// Writes to a file in /sys or configfs.
void set(const std::filesystem::path& file, const std::string& value);

/// Direct I/O from the start of a device, which does not go through Headrace.
Bytes peek(const std::string& node, std::uint64_t size);
void poke(const std::string& node, std::span<const std::byte> data);

/// Waits for the first namespace of the NVMe subsystem with this serial number.
std::string await_namespace(const std::string& serial);

/// Partition 1 of a disk. Only the kernel knows of it: no table is written.
class Partition {
 public:
  Partition(std::string disk, std::uint64_t start, std::uint64_t size);
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition();

  std::string node() const { return disk_ + "p1"; }
  void resize(std::uint64_t size) const;

 private:
  bool change(int operation, std::uint64_t size) const;

  std::string disk_;
  std::uint64_t start_;
  detail::UniqueFd keep_;
};

/// A device-mapper device. Tables count in sectors of 512 bytes.
class Mapping {
 public:
  Mapping(std::string name, const std::string& table);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::string node() const { return "/dev/mapper/" + name_; }

  /// From `stall` to `resume`, it takes I/O and ends none.
  void stall() const;
  void resume() const;
  void replace_table(const std::string& table) const;

 private:
  std::string name_;
};

/// A disk of 4 MiB in RAM, from null_blk, with a write cache that a power cut loses. Only a
/// page's first write goes to the cache. It has no command for zeroing.
class VolatileDisk {
 public:
  explicit VolatileDisk(bool can_discard = false);
  VolatileDisk(const VolatileDisk&) = delete;
  VolatileDisk& operator=(const VolatileDisk&) = delete;
  ~VolatileDisk();

  std::string node() const { return "/dev/volatile0"; }
  void power(bool on) const;

 private:
  std::filesystem::path config_ = "/sys/kernel/config/nullb/volatile0";
};

/// The controller of "spare-1" or "spare-2", which is plugged in again at the end.
class SpareController {
 public:
  explicit SpareController(unsigned number);
  SpareController(const SpareController&) = delete;
  SpareController& operator=(const SpareController&) = delete;
  ~SpareController();

  /// Its namespace, whose name may change each time that it is plugged in.
  std::string node() const { return await_namespace(serial_); }
  void unplug();
  void plug_in();

 private:
  std::string serial_;
  std::string address_;
  bool plugged_in_ = true;
};

/// Plugs both in again, in the order that gives each the other's name, as a reboot may.
void swap_names(SpareController& first, SpareController& second);

}  // namespace headrace::test
