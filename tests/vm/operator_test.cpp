// What `info` and `discard` do on each kind of drive.

#include <fmt/core.h>

#include "segment/system.hpp"
#include "vm/drive.hpp"

namespace headrace::test {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

constexpr OpenOptions kOverwrite{.overwrite = true};

SegmentInfo info_of(const std::string& node) { return Engine().open("block://" + node).info(); }

TEST(Info, DescribesALocalNamespaceAndItsPartition) {
  const Drive drive(guest_drive("spare-2"), Way::partition);
  const SegmentInfo info = info_of(drive.node());
  EXPECT_EQ(info.model, "QEMU NVMe Ctrl");
  EXPECT_EQ(info.serial, "HR-SPARE2");
  EXPECT_EQ(info.nvme_transport, "pcie");
  EXPECT_THAT(info.nvme_subsystem, EndsWith(":HR-SPARE2"));
  EXPECT_THAT(info.nvme_paths, ElementsAre(MatchesRegex("nvme[0-9]+ pcie 0000:82:00.0 live")));
  EXPECT_EQ(info.numa_node, 1);
  EXPECT_EQ(info.stable_id, info_of(guest_drive("spare-2")).stable_id + "/part@1048576");
  EXPECT_THAT(info.stable_id, StartsWith("nvme:"));
  EXPECT_NE(info_of(guest_drive("nvme-512")).stable_id, info_of(guest_drive("nvme-4k")).stable_id);
}

TEST(Info, DescribesAFabricNamespace) {
  const SegmentInfo info = info_of(guest_drive("fabric"));
  EXPECT_EQ(info.serial, "HR-FABRIC");
  EXPECT_EQ(info.nvme_transport, "tcp");
  EXPECT_EQ(info.nvme_subsystem, "nqn.2027-01.test.headrace:guest");
  EXPECT_THAT(info.nvme_paths, ElementsAre(HasSubstr("traddr=127.0.0.1,trsvcid=4420")));
  EXPECT_THAT(info.stable_id, MatchesRegex("nvme:uuid\\.[-0-9a-f]{36}"));
  EXPECT_EQ(info.numa_node, std::nullopt);
}

TEST(Info, IdentifiesOtherKindsOfDrive) {
  const SegmentInfo scsi = info_of(guest_drive("scsi"));
  EXPECT_EQ(scsi.stable_id, "scsi:naa.5000000000000001");
  EXPECT_EQ(scsi.model, "QEMU HARDDISK");
  EXPECT_EQ(scsi.serial, "HR-SCSI");
  EXPECT_THAT(scsi.nvme_paths, IsEmpty());
  EXPECT_EQ(info_of(guest_drive("virtio")).stable_id, "virtio:HR-VIRTIO");
  EXPECT_EQ(info_of(VolatileDisk().node()).stable_id, "");
}

TEST(Info, NamesHoldersAndSignatures) {
  const Drive drive(guest_drive("small-4k"), Way::partition);
  run_tool({"/run/busybox", "mkswap", drive.node()});
  const Mapping mapping("cache", fmt::format("0 4096 linear {} 0", drive.node()));
  for (const std::string& node : {drive.node(), guest_drive("small-4k")}) {
    EXPECT_THAT(info_of(node).holders, ElementsAre(MatchesRegex("dm-[0-9]+ \\(cache\\)")));
  }
  EXPECT_THAT(info_of(drive.node()).signatures, ElementsAre("swap signature"));
  EXPECT_EQ(info_of(mapping.node()).stable_id, "dm:HR-cache");
}

TEST(Info, AnIdentityFollowsItsDriveWhenNamesAreSwapped) {
  SpareController first(1);
  SpareController second(2);
  const std::array nodes{first.node(), second.node()};
  const std::array identities{info_of(nodes[0]).stable_id, info_of(nodes[1]).stable_id};
  swap_names(first, second);
  ASSERT_EQ(first.node(), nodes[1]);
  EXPECT_EQ(info_of(nodes[1]).stable_id, identities[0]);
  EXPECT_EQ(info_of(nodes[0]).stable_id, identities[1]);
  EXPECT_NE(identities[0], identities[1]);
}

TEST(Discard, ZeroesARangeOfEachKindOfDrive) {
  const Engine engine;
  for (const char* name : {"small-512", "small-4k", "scsi", "virtio"}) {
    Drive drive(guest_drive(name), Way::whole);
    const Segment segment = engine.open(drive.name(), Mode::read_write, kOverwrite);
    EXPECT_TRUE(segment.info().discard_zeroes) << name;
    segment.discard(12345, 3 * kMiB);
    std::ranges::fill(drive.expected(12345, 3 * kMiB), std::byte{});
    EXPECT_TRUE(drive.intact()) << name;
  }
}

TEST(Discard, SparesItsNeighboursOnADriveThatCannotZero) {
  const VolatileDisk disk(true);
  Drive drive(disk.node(), Way::whole);
  const Engine engine;
  const Segment segment = engine.open(drive.name(), Mode::read_write, kOverwrite);
  EXPECT_FALSE(segment.info().discard_zeroes);
  segment.discard(12345, kMiB);
  const Bytes stored = drive.stored();
  const std::span discarded = std::span(stored).subspan(12345, kMiB);
  EXPECT_FALSE(same_bytes(discarded.subspan(kPage, kPage), drive.expected(12345 + kPage, kPage)));
  std::ranges::copy(discarded, drive.expected(12345, kMiB).begin());
  EXPECT_TRUE(drive.intact());
}

TEST(Discard, IsUnsupportedOnADriveThatCannotDeallocate) {
  const VolatileDisk disk;
  const Drive drive(disk.node(), Way::whole);
  EXPECT_THAT([&] { Engine().open(drive.name(), Mode::read_write, kOverwrite).discard(1, kMiB); },
              Fails(Code::unsupported, "cannot deallocate"));
  EXPECT_TRUE(drive.intact());
}

}  // namespace
}  // namespace headrace::test
