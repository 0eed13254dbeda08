#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/unique_fd.hpp"
#include "headrace/size.hpp"
#include "support/files.hpp"

namespace headrace::test {

struct LoopOptions {
  std::uint64_t size = 16 * kMiB;
  std::uint32_t sector_size = 512;
  /// The sizes of up to four MBR partitions. They lie end to end, from 1 MiB on.
  std::vector<std::uint64_t> partitions{};
  bool read_only = false;
  /// A file or device that the test has made, to use in place of a new image, from `offset` on.
  std::string over{};
  std::uint64_t offset = 0;
};

/// A loop device over a new image of zeros. The kernel detaches it once nobody has it open, so a
/// test that is killed leaves no device behind.
///
///     if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
///     const LoopDevice disk({.sector_size = 4096});
class LoopDevice {
 public:
  /// Why this process cannot make loop devices. Empty if it can.
  static std::optional<std::string> unavailable();

  explicit LoopDevice(const LoopOptions& options = {});

  /// The node of the whole device, or of a partition counted from 1.
  const std::string& path(unsigned partition = 0) const { return paths_.at(partition); }
  /// The same as a segment's name.
  std::string name(unsigned partition = 0) const { return "block://" + path(partition); }
  /// Where a partition begins, in bytes.
  std::uint64_t start(unsigned partition) const { return starts_.at(partition); }

  /// The backing file. Reading it shows what the device holds, past the device's own page cache.
  const std::string& image() const { return image_; }

 private:
  detail::UniqueFd attach(const LoopOptions& options);
  void add_partitions(int device, const LoopOptions& options);
  std::string node(const std::string& kernel_name) const;

  TempDir folder_;
  std::string image_;
  std::vector<std::string> paths_;
  std::vector<std::uint64_t> starts_{0};
  detail::UniqueFd keep_attached_;
};

}  // namespace headrace::test
