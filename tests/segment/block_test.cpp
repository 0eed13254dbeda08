#include <fmt/core.h>
#include <sys/stat.h>

#include "segment/fixture.hpp"

namespace headrace::test {
namespace {

using ::testing::StartsWith;

using Block = DeviceTest;

TEST_P(Block, ReportsItsGeometryThroughALinkToo) {
  const LoopDevice disk = partitioned_disk();
  std::filesystem::create_symlink(disk.path(2), folder_ / "by-id");
  EXPECT_EQ(engine_.open(disk.name()).size(), 8 * kMiB);

  const SegmentInfo info = engine_.open("block://" + (folder_ / "by-id")).info();
  EXPECT_EQ(info.kind, SegmentKind::block);
  EXPECT_EQ(info.size, 2 * kMiB);
  EXPECT_EQ(info.alignment, GetParam());
  EXPECT_TRUE(info.direct_io);
  EXPECT_THAT(info.users, ::testing::IsEmpty());
  EXPECT_THAT(info.signatures, ::testing::IsEmpty());
}

TEST_P(Block, IsNeverTreatedAsAFile) {
  const LoopDevice disk = whole_disk();
  expect_refused(disk.path(), Mode::read, {}, Code::invalid_argument, disk.name());
  expect_refused("file://" + disk.path(), Mode::create, {.size = 1, .overwrite = true},
                 Code::invalid_argument, disk.name());
  expect_refused(disk.name(), Mode::create, {.size = 1}, Code::invalid_argument, "r+");
  EXPECT_THAT([&] { engine_.open(disk.name(), Mode::read_write).resize(kMiB); },
              Fails(Code::unsupported));
  EXPECT_TRUE(read_file(disk.image()) == Bytes(8 * kMiB));
}

TEST_P(Block, ARangeOfAPartitionIsWrittenThereAndNowhereElse) {
  for (const Cache cache : {Cache::automatic, Cache::use}) {
    const LoopDevice disk = partitioned_disk();
    const Bytes data = random_bytes(64 * kKiB, 1);
    Bytes expected = read_file(disk.image());
    std::copy(data.begin(), data.end(), &expected[disk.start(2) + GetParam()]);

    const Segment range =
        engine_.open(fmt::format("{}?offset={}&size=64k", disk.name(2), GetParam()),
                     Mode::read_write, {.cache = cache});
    range.write(data.data(), data.size(), 0).wait();
    range.flush();
    EXPECT_EQ(range.info().direct_io, cache != Cache::use);
    EXPECT_TRUE(read_all(range) == data);
    EXPECT_TRUE(read_file(disk.image()) == expected);
  }
}

TEST_P(Block, ARangeMustLieInsideTheDevice) {
  const LoopDevice disk = whole_disk();
  EXPECT_EQ(engine_.open(disk.name() + "?offset=6M").size(), 2 * kMiB);
  EXPECT_EQ(engine_.open(disk.name() + "?offset=6M&size=2M").size(), 2 * kMiB);
  for (const char* range : {"?offset=8M", "?size=8196k", "?offset=6M&size=2052k",
                            "?offset=8E&size=8E", "?offset=8k&size=18446744073709547520"}) {
    expect_refused(disk.name() + range, Mode::read, {}, Code::out_of_range, "8388608 bytes");
  }
}

TEST_P(Block, ARangeMustBeWholeSectors) {
  const LoopDevice disk = whole_disk();
  for (const char* key : {"offset", "size"}) {
    expect_refused(fmt::format("{}?{}={}", disk.name(), key, GetParam() / 2), Mode::read, {},
                   Code::misaligned,
                   fmt::format("{} {} is not a multiple of the sector size, {}", key,
                               GetParam() / 2, GetParam()));
  }
}

TEST_P(Block, OneWithNoCapacityIsRefused) {
  const LoopDevice disk({.size = 0, .sector_size = GetParam()});
  expect_refused(disk.name(), Mode::read, {}, Code::not_found, "no medium");
}

TEST_P(Block, AReadOnlyOneIsRefusedAtOpenAndNotAtTheFirstWrite) {
  const LoopDevice disk({.sector_size = GetParam(), .partitions = {kMiB}, .read_only = true});
  expect_refused(disk.name(), Mode::read_write, kOverwrite, Code::read_only);
  expect_refused(disk.name(1), Mode::read_write, kOverwrite, Code::read_only);
  EXPECT_TRUE(read_all(engine_.open(disk.name(1))) == Bytes(kMiB));
}

TEST_P(Block, OverlapIsSeenThroughPartitionsRangesAndTheImage) {
  const LoopDevice disk = partitioned_disk();
  const LoopDevice other = partitioned_disk();
  const Segment second = engine_.open(disk.name(2));
  const auto overlaps = [&](const std::string& name) {
    return second.overlaps(engine_.open(name));
  };
  EXPECT_TRUE(overlaps(disk.name()));
  EXPECT_TRUE(overlaps(disk.image()));
  EXPECT_TRUE(overlaps(disk.name() + "?size=5124k"));
  EXPECT_TRUE(overlaps(disk.name() + "?offset=7164k"));
  EXPECT_FALSE(overlaps(disk.name() + "?size=5M"));
  EXPECT_FALSE(overlaps(disk.name() + "?offset=7M"));
  EXPECT_FALSE(overlaps(disk.name(1)));
  EXPECT_FALSE(overlaps(other.name(2)));
}

TEST_P(Block, OverlapIsSeenThroughALoopDeviceOnAPartitionOfAnother) {
  const LoopDevice disk = partitioned_disk();
  const LoopDevice upper({.sector_size = GetParam(), .over = disk.path(2), .offset = kMiB});
  const Segment segment = engine_.open(upper.name());
  EXPECT_TRUE(segment.overlaps(engine_.open(disk.image())));
  EXPECT_TRUE(segment.overlaps(engine_.open(disk.name() + "?offset=6M&size=4k")));
  EXPECT_FALSE(segment.overlaps(engine_.open(disk.name() + "?size=6M")));
}

TEST_P(Block, APlainUserGetsWhatTheNodesPermissionsAllow) {
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk = whole_disk();
  // A node of its own, on a file system that allows nodes, leaves the one in /dev as it is.
  const Mount nodes("tmpfs", folder_.path(), "tmpfs");
  const std::string node = folder_ / "node";
  struct stat status {};
  ASSERT_EQ(::stat(disk.path().c_str(), &status), 0);
  ASSERT_EQ(::mknod(node.c_str(), S_IFBLK, status.st_rdev), 0);

  const auto open_as_plain_user = [&](mode_t permissions, Mode mode) {
    EXPECT_EQ(::chmod(node.c_str(), permissions), 0);
    const Child child([&] {
      become_plain_user();
      const Engine engine;
      return format_size(engine.open("block://" + node, mode).info().size);
    });
    return child.outcome();
  };
  EXPECT_THAT(open_as_plain_user(0600, Mode::read), StartsWith("permission_denied"));
  EXPECT_THAT(open_as_plain_user(0644, Mode::read_write), StartsWith("permission_denied"));
  EXPECT_EQ(open_as_plain_user(0644, Mode::read), "8 MiB");
  EXPECT_EQ(open_as_plain_user(0666, Mode::read_write), "8 MiB");
}

TEST_P(Block, NineHundredOpensLeakNoDescriptorAndNoClaim) {
  const LoopDevice disk = partitioned_disk();
  engine_.open(disk.name()).close();
  const std::size_t before = open_descriptors();
  for (int i = 0; i < 900; ++i) {
    engine_.open(disk.name(), Mode::read_write, kOverwrite).close();
    if (i % 100 == 0) expect_refused(disk.name(), Mode::read_write, {}, Code::has_data);
  }
  EXPECT_EQ(open_descriptors(), before);
}

INSTANTIATE_TEST_SUITE_P(Sectors, Block, sector_sizes(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace headrace::test
