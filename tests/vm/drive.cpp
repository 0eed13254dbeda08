#include "vm/drive.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>

namespace headrace::test {
namespace {

/// So that no test can pass on the bytes that another has left.
std::uint64_t fresh_seed() {
  static std::atomic<std::uint64_t> seed = 0;
  return ++seed;
}

}  // namespace

Drive::Drive(std::string disk, Way way, const DriveOptions& options)
    : way_(way),
      fabric_patience_(options.fabric_patience),
      start_(way == Way::partition || way == Way::fabric_partition ? kDiskBytes / 4 : 0),
      disk_bytes_(options.blank ? Bytes(kDiskBytes) : random_bytes(kDiskBytes, fresh_seed())) {
  if (!options.blank) poke(disk, disk_bytes_);
  attach(std::move(disk));
}

std::string Drive::node() const {
  if (partition) return partition->node();
  return fabric ? fabric->node() : disk_;
}

Batch Drive::scribble(const Segment& segment, std::uint64_t offset, std::uint64_t length,
                      const BatchOptions& options) {
  const std::span part = expected(offset, length);
  std::ranges::copy(random_bytes(length, fresh_seed()), part.begin());
  return segment.write(part.data(), length, offset, options);
}

::testing::AssertionResult Drive::reads_right(const Segment& segment, std::uint64_t offset,
                                              std::uint64_t length) {
  const Buffer buffer(length);
  const Result result = segment.read(buffer.data(), length, offset).result(0);
  if (!result.ok()) return ::testing::AssertionFailure() << result.error->what();
  return same_bytes(bytes_of(buffer), expected(offset, length));
}

Bytes Drive::stored() const {
  Bytes bytes = peek(disk_, start_ + size());
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(start_));
  return bytes;
}

::testing::AssertionResult Drive::intact() const {
  return same_bytes(peek(disk_, kDiskBytes), disk_bytes_);
}

void Drive::attach(std::string disk) {
  disk_ = std::move(disk);
  if (way_ == Way::fabric || way_ == Way::fabric_partition) fabric.emplace(disk_, fabric_patience_);
  if (start_ != 0) partition.emplace(node(), start_, size());
}

void Drive::detach() {
  partition.reset();
  fabric.reset();
}

void Drive::reconnect() {
  partition.reset();
  fabric.value().connect();
  if (start_ != 0) partition.emplace(node(), start_, size());
}

std::string describe_drive(const ::testing::TestParamInfo<DriveTest::ParamType>& info) {
  constexpr std::array kWays = {"whole", "partition", "fabric", "fabric_partition"};
  const auto& [way, sector, transport] = info.param;
  return fmt::format("{}_{}_{}", kWays.at(static_cast<std::size_t>(way)), sector, transport);
}

}  // namespace headrace::test
