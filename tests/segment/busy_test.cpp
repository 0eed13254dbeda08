#include <fcntl.h>
#include <fmt/core.h>
#include <sys/swap.h>

#include "segment/fixture.hpp"

namespace headrace::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Busy : public DeviceTest {
 protected:
  /// With `overwrite`, because nothing overrides busy.
  void expect_busy(const std::string& name, const std::string& why) const {
    expect_refused(name, Mode::read_write, kOverwrite, Code::busy, why);
  }

  Segment claim(const std::string& name) const {
    return engine_.open(name, Mode::read_write, kOverwrite);
  }

  /// A claim that does not come from Headrace.
  static detail::UniqueFd claim_directly(const std::string& path, int access = O_RDWR) {
    detail::UniqueFd fd(::open(path.c_str(), access | O_EXCL | O_CLOEXEC));
    EXPECT_TRUE(fd);
    return fd;
  }
};

TEST_P(Busy, AMountedDeviceIsRefusedUntouchedButCanBeInspected) {
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk = whole_disk();
  make_ext4(disk.path());
  const std::string place = folder_ / "my data";
  const Mount mount(disk.path(), place, "ext4", "ro");
  const Bytes before = read_file(disk.image());

  expect_busy(disk.name(), disk.name() + ": cannot open for writing: it is mounted at " + place);
  expect_refused(disk.name(), Mode::read_write, {.cache = Cache::use}, Code::busy);
  EXPECT_TRUE(read_file(disk.image()) == before);

  const SegmentInfo info = engine_.open(disk.name()).info();
  EXPECT_THAT(info.users, ElementsAre("it is mounted at " + place));
  EXPECT_THAT(info.signatures, ElementsAre("ext4 file system"));
}

TEST_P(Busy, AMountedPartitionBlocksItsDiskButNotItsNeighbour) {
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk = partitioned_disk();
  make_ext4(disk.path(1));
  const Mount mount(disk.path(1), folder_.path(), "ext4");

  const std::string why = fmt::format("its partition {} is mounted at {}", kernel_name(disk, 1),
                                      folder_.path().c_str());
  expect_busy(disk.name(), why);
  expect_busy(disk.name() + "?offset=7M", why);
  expect_busy(disk.name(1), "it is mounted at");
  EXPECT_THAT(claim(disk.name(2)).info().users, ::testing::IsEmpty());
}

TEST_P(Busy, SwapIsNamed) {
  const LoopDevice disk = partitioned_disk();
  run_tool({"mkswap", disk.path(1)});
  if (::swapon(disk.path(1).c_str(), 0) != 0) {
    GTEST_SKIP() << "swapon: " << std::generic_category().message(errno);
  }
  expect_busy(disk.name(1), "it is in use as swap");
  expect_busy(disk.name(), "its partition " + kernel_name(disk, 1) + " is in use as swap");
  EXPECT_EQ(::swapoff(disk.path(1).c_str()), 0);
}

// Few test machines have device-mapper, so its claim and its entry in /sys are imitated.
TEST_P(Busy, AStackedDeviceIsNamed) {
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk = partitioned_disk();
  const detail::UniqueFd held = claim_directly(disk.path(2));
  const std::string holders = "/sys/class/block/" + kernel_name(disk, 2) + "/holders";
  const Mount imitation("tmpfs", holders, "tmpfs");
  std::filesystem::create_directories(holders + "/dm-3/dm");
  write_file(holders + "/dm-3/dm/name", std::as_bytes(std::span("vg-home\n", 8)));

  expect_busy(disk.name(), "its partition " + kernel_name(disk, 2) + " is held by dm-3 (vg-home)");
}

TEST_P(Busy, AClaimInThisProcessIsNamedAndEndsAtClose) {
  const LoopDevice disk = partitioned_disk();
  const Segment owner = claim(disk.name());
  expect_busy(disk.name(), "it is open for writing in this process");
  expect_busy(disk.name(1), "its disk " + kernel_name(disk) + " is open for writing");
  EXPECT_EQ(engine_.open(disk.name(1)).size(), 4 * kMiB);

  owner.close();
  EXPECT_TRUE(claim_directly(disk.path()));
}

TEST_P(Busy, AClaimInAnotherProcessIsNamedAndEndsWhenThatIsKilled) {
  const LoopDevice disk = partitioned_disk();
  const Bytes data = random_bytes(2 * kMiB, 1);
  {
    std::optional<Engine> engine;
    std::optional<Segment> segment;
    const Child owner([&] {
      segment = engine.emplace().open(disk.name(2), Mode::read_write);
      segment->write(data.data(), data.size(), 0).wait();
      return "written";
    });
    ASSERT_EQ(owner.outcome(), "written");
    const std::string who = fmt::format("is open for writing in process {} (", owner.pid());
    expect_busy(disk.name(2), "it " + who);
    expect_busy(disk.name(), "its partition " + kernel_name(disk, 2) + " " + who);
    EXPECT_THAT(engine_.open(disk.name()).info().users, ElementsAre(HasSubstr(who)));
  }
  EXPECT_TRUE(read_all(claim(disk.name(2))) == data);
}

TEST_P(Busy, AClaimWithNoVisibleWriterIsRefusedInTheEnd) {
  const LoopDevice disk = whole_disk();
  const detail::UniqueFd held = claim_directly(disk.path(), O_RDONLY);
  expect_busy(disk.name(), "another owner has claimed it");
}

TEST_P(Busy, AForkedChildDoesNotKeepTheClaim) {
  const LoopDevice disk = whole_disk();
  for (const Cache cache : {Cache::automatic, Cache::use}) {
    const Segment owner = engine_.open(disk.name(), Mode::read_write, {.cache = cache});
    const Child child([] { return "running"; });
    expect_busy(disk.name(), "this process");
    owner.close();
    EXPECT_TRUE(claim_directly(disk.path()));
  }
}

INSTANTIATE_TEST_SUITE_P(Sectors, Busy, sector_sizes(), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace headrace::test
