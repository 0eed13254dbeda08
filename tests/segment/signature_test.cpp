#include <cstring>

#include "segment/fixture.hpp"

namespace headrace::test {
namespace {

using namespace std::string_view_literals;
using ::testing::UnorderedElementsAre;

/// A sector of zeros but for these fields, each at its offset.
Bytes header(std::initializer_list<std::pair<std::size_t, std::string_view>> fields) {
  Bytes bytes(512);
  for (const auto& [offset, field] : fields)
    std::memcpy(&bytes[offset], field.data(), field.size());
  return bytes;
}

// The tools that write these need drivers that few test machines have. Only the fields that
// identify each format are filled in.

Bytes luks_header() { return header({{0, "LUKS\xba\xbe\0\1"sv}}); }

/// The label in sector 1: its own sector number, and where the volume's UUID follows.
Bytes lvm_label() {
  return header({{0, "LABELONE\1"}, {20, "\x20"}, {24, "LVM2 001"}, {32, std::string(32, 'a')}});
}

/// Version 1 of Linux RAID's superblock, which records the sector that it lies in.
Bytes raid_superblock(std::uint16_t sector) {
  const std::string position{static_cast<char>(sector & 0xff), static_cast<char>(sector >> 8)};
  return header({{0, "\xfc\x4e\x2b\xa9\1"}, {144, position}});
}

class Signature : public DeviceTest {
 protected:
  /// Writing is refused with no byte changed, unless `overwrite` is given.
  void expect_guarded(const LoopDevice& disk, const std::string& name,
                      const std::string& signature) const {
    const Bytes before = read_file(disk.image());
    expect_refused(name, Mode::read_write, {}, Code::has_data, signature);
    EXPECT_THAT(engine_.open(name, Mode::read_write, kOverwrite).info().signatures,
                ::testing::Contains(signature));
    EXPECT_TRUE(read_file(disk.image()) == before);
  }

  void expect_header_guarded(std::uint64_t offset, const Bytes& bytes,
                             const std::string& signature) const {
    const LoopDevice disk = whole_disk();
    write_at(disk.path(), offset, bytes);
    expect_guarded(disk, disk.name(), signature);
  }
};

TEST_P(Signature, AFileSystemGuardsEveryRangeOfItsDevice) {
  const LoopDevice disk = whole_disk();
  make_ext4(disk.path());
  expect_guarded(disk, disk.name(), "ext4 file system");
  expect_guarded(disk, disk.name() + "?offset=6M&size=1M", "ext4 file system");
}

TEST_P(Signature, AnMbrGuardsTheDiskButNotItsEmptyPartitions) {
  const LoopDevice disk = partitioned_disk();
  expect_guarded(disk, disk.name(), "MBR (dos) partition table");
  EXPECT_EQ(engine_.open(disk.name(1), Mode::read_write).size(), 4 * kMiB);
}

TEST_P(Signature, AGptIsFoundEvenWhenOnlyItsBackupIsLeft) {
  const LoopDevice disk = whole_disk();
  run_tool({"sfdisk", "-q", "--no-reread", "--no-tell-kernel", disk.path()}, "label: gpt\n,2M\n");
  expect_guarded(disk, disk.name(), "GPT (gpt) partition table");
  write_at(disk.path(), 0, Bytes(kMiB));
  expect_guarded(disk, disk.name(), "GPT (gpt) partition table");
}

TEST_P(Signature, LvmRaidAndLuksAreFound) {
  expect_header_guarded(512, lvm_label(), "LVM2_member signature");
  expect_header_guarded(4096, raid_superblock(8), "linux_raid_member signature");
  expect_header_guarded(0, luks_header(), "crypto_LUKS signature");
}

TEST_P(Signature, SeveralAtOnceAreAllNamed) {
  const LoopDevice disk = whole_disk();
  make_ext4(disk.path());
  write_at(disk.path(), 0, luks_header());
  expect_guarded(disk, disk.name(), "ext4 file system");
  EXPECT_THAT(engine_.open(disk.name()).info().signatures,
              UnorderedElementsAre("ext4 file system", "crypto_LUKS signature"));
}

TEST_P(Signature, OneAtTheStartOfARangeIsFoundHoweverShortTheRange) {
  const LoopDevice disk = partitioned_disk();
  make_ext4(disk.path(1));
  write_at(disk.path(), 0, Bytes(512));  // With the table gone, the disk itself looks empty.
  for (const std::string& size : {std::string("4M"), std::to_string(GetParam())}) {
    expect_guarded(disk, disk.name() + "?offset=1M&size=" + size,
                   "ext4 file system at offset 1048576");
  }
  EXPECT_EQ(engine_.open(disk.name() + "?offset=5M", Mode::read_write).size(), 3 * kMiB);
}

TEST_P(Signature, ARaidSuperblockAtTheEndOfARangeIsFound) {
  const LoopDevice disk = whole_disk();
  constexpr std::uint64_t kAt = 4 * kMiB - 8 * kKiB;
  write_at(disk.path(), kMiB + kAt, raid_superblock(kAt / 512));
  expect_guarded(disk, disk.name() + "?offset=1M&size=4M",
                 "linux_raid_member signature at offset 1048576");
}

TEST_P(Signature, AStalePageCacheHidesNothing) {
  const LoopDevice disk = whole_disk();
  ASSERT_TRUE(read_file(disk.path()) == Bytes(8 * kMiB));
  // As when another host writes to a shared disk.
  write_at(disk.image(), 0, luks_header());
  expect_guarded(disk, disk.name(), "crypto_LUKS signature");
}

TEST_P(Signature, ADeviceThatCannotBeReadIsNotTakenForEmpty) {
  const LoopDevice disk = whole_disk();
  const Child child([&] {
    const Engine engine;
    fail_all_reads();
    return engine.open(disk.name(), Mode::read_write).name();
  });
  EXPECT_THAT(child.outcome(), ::testing::StartsWith("io: " + disk.name()));
}

TEST_P(Signature, OrdinaryDataNeedsNoOverwrite) {
  const LoopDevice disk = whole_disk();
  const Bytes data = random_bytes(8 * kMiB, 1);
  write_at(disk.path(), 0, data);
  EXPECT_TRUE(read_all(engine_.open(disk.name(), Mode::read_write)) == data);
}

INSTANTIATE_TEST_SUITE_P(Sectors, Signature, sector_sizes(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace headrace::test
