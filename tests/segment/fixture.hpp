#pragma once

#include <gmock/gmock.h>

#include <string>

#include "headrace/engine.hpp"
#include "segment/system.hpp"
#include "support/errors.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {

inline constexpr OpenOptions kOverwrite{.overwrite = true};

class SegmentTest : public ::testing::Test {
 protected:
  void expect_refused(const std::string& name, Mode mode, const OpenOptions& options, Code code,
                      const std::string& text = "") const {
    EXPECT_THAT([&] { engine_.open(name, mode, options); }, Fails(code, text)) << name;
  }

  static Bytes read_all(const Segment& segment) {
    Bytes bytes(segment.size());
    segment.read(bytes.data(), bytes.size(), 0).wait();
    return bytes;
  }

  TempDir folder_;
  Engine engine_;
};

/// The parameter is the sector size.
class DeviceTest : public SegmentTest, public ::testing::WithParamInterface<std::uint32_t> {
 protected:
  void SetUp() override {
    if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  }

  static LoopDevice whole_disk() {
    return LoopDevice({.size = 8 * kMiB, .sector_size = GetParam()});
  }

  static LoopDevice partitioned_disk() {
    return LoopDevice(
        {.size = 8 * kMiB, .sector_size = GetParam(), .partitions = {4 * kMiB, 2 * kMiB}});
  }

  static std::string kernel_name(const LoopDevice& disk, unsigned partition = 0) {
    return std::filesystem::path(disk.path(partition)).filename();
  }

  static void make_ext4(const std::string& path) {
    run_tool({"mkfs.ext4", "-qF", "-b4096", "-O^has_journal", path});
  }
};

inline auto sector_sizes() { return ::testing::Values(512U, 4096U); }

}  // namespace headrace::test
