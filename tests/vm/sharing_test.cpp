// Several processes on one namespace, and a process with no privilege.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <thread>

#include "base/unique_fd.hpp"
#include "runtime/process.hpp"
#include "segment/system.hpp"
#include "vm/drive.hpp"

namespace headrace::test {
namespace {

using ::testing::Values;

constexpr OpenOptions kOverwrite{.overwrite = true};

std::string range(const Drive& drive, std::uint64_t mebibyte) {
  return fmt::format("{}?offset={}M&size=1M", drive.name(), mebibyte);
}

bool claimed(const Drive& drive) {
  const detail::UniqueFd claim(::open(drive.node().c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));
  return !claim && errno == EBUSY;
}

using Sharing = DriveTest;

TEST_P(Sharing, TwoProcessesWriteTheirRangesAndTheClaimOutlivesTheFirst) {
  Drive drive(small_disk(), way());
  const Bytes theirs = random_bytes(kMiB - 3, 1000);
  const Bytes ours = random_bytes(kMiB - 3, 1001);
  std::optional<Child> first(std::in_place, [&] {
    // The child is killed, so these are never freed.
    static const Engine engine(engine_options());
    static const Segment segment = engine.open(range(drive, 0), Mode::read_write, kOverwrite);
    segment.write(theirs.data(), theirs.size(), 3).wait();
    std::thread([&] {
      while (true) segment.write(&theirs[kMiB - 10003], 10000, kMiB - 10000).wait();
    }).detach();
    return "writing";
  });
  ASSERT_EQ(first->outcome(), "writing");
  std::ranges::copy(theirs, drive.expected(3, theirs.size()).begin());

  const Segment second = engine_.open(range(drive, 1), Mode::read_write, kOverwrite);
  second.write(ours.data(), ours.size(), 0).wait();
  std::ranges::copy(ours, drive.expected(kMiB, ours.size()).begin());
  second.discard(0, 50000);
  std::ranges::fill(drive.expected(kMiB, 50000), std::byte{});
  EXPECT_TRUE(drive.intact());

  first.reset();
  EXPECT_TRUE(claimed(drive));
  const Segment heir = engine_.open(range(drive, 0), Mode::read_write, kOverwrite);
  drive.scribble(heir, kMiB - 20000, 20000).wait();
  second.close();
  EXPECT_TRUE(claimed(drive));
  heir.close();
  EXPECT_TRUE(eventually([&] { return !claimed(drive); }));
  EXPECT_TRUE(drive.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, Sharing,
                         ::testing::Combine(Values(Way::whole, Way::partition, Way::fabric),
                                            Values(4096U), each_transport()),
                         describe_drive);

using KilledInAnOutage = DriveTest;

TEST_P(KilledInAnOutage, KeepsItsRangeUntilItsWriteHasLanded) {
  Drive drive(small_disk(), way());
  const Bytes late = random_bytes(kPage, 1000);
  const Child writer([&] {
    static const Engine engine(engine_options());
    static const Segment segment = engine.open(range(drive, 0), Mode::read_write, kOverwrite);
    drive.fabric->stop_target();
    if (!eventually([&] { return drive.fabric->state() == "connecting"; })) return "no outage";
    static const Batch batch = segment.write(late.data(), kPage, 0);
    return batch.done_within(300ms) ? "not stalled" : "stalled";
  });
  EXPECT_EQ(writer.outcome(), "stalled");
  ::kill(writer.pid(), SIGKILL);
  EXPECT_THAT([&] { engine_.open(range(drive, 0), Mode::read_write, kOverwrite); },
              Fails(Code::busy));

  drive.fabric->start_target();
  EXPECT_TRUE(eventually([&] { return !claimed(drive); }));
  const Segment heir = engine_.open(range(drive, 0), Mode::read_write, kOverwrite);
  drive.scribble(heir, 0, kPage).wait();
  heir.flush();
  EXPECT_TRUE(drive.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, KilledInAnOutage,
                         ::testing::Combine(Values(Way::fabric), Values(4096U), each_transport()),
                         describe_drive);

TEST(LeastPrivilege, ANodeOfItsOwnIsAllThatAContainerNeeds) {
  Drive drive(guest_drive("small-4k"), Way::whole);
  struct stat status {};
  ASSERT_EQ(::stat(drive.node().c_str(), &status), 0);
  const TempDir folder("/dev");
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  const std::string node = folder / "kv";
  ASSERT_EQ(::mknod(node.c_str(), S_IFBLK, status.st_rdev), 0);
  ASSERT_EQ(::chmod(node.c_str(), 0666), 0);
  const Bytes data = random_bytes(100000, 1000);

  EXPECT_TRUE(passes_in_child([&] {
    become_plain_user();
    forbid(SYS_io_uring_setup, EPERM);
    const Engine engine;
    const Segment segment = engine.open("block://" + node, Mode::read_write, kOverwrite);
    EXPECT_EQ(segment.info().transport, "aio");
    EXPECT_EQ(segment.info().serial, "HR-MAIN");
    segment.write(data.data(), data.size(), 1).wait();
    segment.discard(kMiB, kMiB);
    segment.flush();
  }));
  std::ranges::copy(data, drive.expected(1, data.size()).begin());
  std::ranges::fill(drive.expected(kMiB, kMiB), std::byte{});
  EXPECT_TRUE(drive.intact());
}

}  // namespace
}  // namespace headrace::test
