#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <tuple>

#include "support/workbench.hpp"
#include "vm/devices.hpp"
#include "vm/fabric.hpp"

namespace headrace::test {

/// How a disk is reached.
enum class Way : std::uint8_t { whole, partition, fabric, fabric_partition };

struct DriveOptions {
  /// The disk is new, and is left with its zeros.
  bool blank = false;
  std::chrono::seconds fabric_patience = 600s;
};

/// The first 4 MiB of a disk, filled with random bytes, and what they should hold from then on. A
/// partition is the middle half of that.
class Drive {
 public:
  static constexpr std::uint64_t kDiskBytes = 4 * kMiB;

  Drive(std::string disk, Way way, const DriveOptions& options = {});

  std::string node() const;
  std::string name() const { return "block://" + node(); }
  std::uint64_t size() const { return kDiskBytes - 2 * start_; }

  /// Part of what it should hold.
  std::span<std::byte> expected(std::uint64_t offset, std::uint64_t length) {
    return std::span(disk_bytes_).subspan(start_ + offset, length);
  }
  std::span<std::byte> expected() { return expected(0, size()); }

  /// Puts new random bytes into that part of `expected`, and starts to write them.
  Batch scribble(const Segment& segment, std::uint64_t offset, std::uint64_t length,
                 const BatchOptions& options = {});

  /// Whether the segment gives the expected bytes in that range, or in all of it.
  ::testing::AssertionResult reads_right(const Segment& segment, std::uint64_t offset,
                                         std::uint64_t length);
  ::testing::AssertionResult reads_right(const Segment& segment) {
    return reads_right(segment, 0, size());
  }

  /// What the disk itself holds in the drive's place, and whether all of the disk is as expected.
  Bytes stored() const;
  ::testing::AssertionResult intact() const;

  /// Finds the disk again, after it has gone and come back as `disk`.
  void attach(std::string disk);
  void detach();
  /// Connects to the same target again, after the kernel has given it up.
  void reconnect();

  std::optional<Fabric> fabric;
  std::optional<Partition> partition;

 private:
  std::string disk_;
  Way way_;
  std::chrono::seconds fabric_patience_;
  std::uint64_t start_;
  Bytes disk_bytes_;
};

/// The parameters are the way, the sector size and the transport.
class DriveTest : public ::testing::TestWithParam<std::tuple<Way, unsigned, std::string>> {
 protected:
  static Way way() { return std::get<0>(GetParam()); }
  static std::uint64_t sector() { return std::get<1>(GetParam()); }
  static std::string transport() { return std::get<2>(GetParam()); }
  static std::string small_disk() {
    return guest_drive(sector() == 512 ? "small-512" : "small-4k");
  }
  static EngineOptions engine_options() { return {.transports = {transport()}}; }

  /// Random bytes now and then look like a signature.
  Segment open_writable(const Drive& drive, OpenOptions options = {}) const {
    options.overwrite = true;
    return engine_.open(drive.name(), Mode::read_write, options);
  }

  Engine engine_{engine_options()};
};

inline auto each_transport() { return ::testing::Values("uring", "aio", "posix"); }

/// Such as "fabric_4096_aio".
std::string describe_drive(const ::testing::TestParamInfo<DriveTest::ParamType>& info);

}  // namespace headrace::test
