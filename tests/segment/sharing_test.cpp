// Processes and engines that write ranges of one device.

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <array>
#include <fstream>
#include <future>
#include <thread>

#include "segment/rank.hpp"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

class Sharing : public SharingTest {
 protected:
  static bool soon(const std::function<bool()>& condition) {
    for (int tries = 0; tries < 3000 && !condition(); ++tries) std::this_thread::sleep_for(10ms);
    return condition();
  }

  /// A dead process's ring lets go a little late.
  bool claim_ends() const {
    return soon([&] { return !claimed(); });
  }

  unsigned writes_at_the_device() const {
    const std::string name = std::filesystem::path(disk_->path()).filename();
    unsigned reads = 0;
    unsigned writes = 0;
    std::ifstream("/sys/class/block/" + name + "/inflight") >> reads >> writes;
    return writes;
  }

  Segment open(std::uint64_t offset, std::uint64_t size, Cache cache = Cache::automatic) const {
    return engine_.open(range(node_, offset, size), Mode::read_write,
                        {.overwrite = true, .cache = cache});
  }

  void write_all(const Segment& segment, std::uint64_t offset) {
    const Bytes data = random_bytes(segment.size(), ++seed_);
    segment.write(data.data(), data.size(), 0).wait();
    std::ranges::copy(data, &expected_[offset]);
  }
};

class SharingSectors : public Sharing, public ::testing::WithParamInterface<std::uint32_t> {
  void SetUp() override { make_disk(GetParam()); }
};

TEST_P(SharingSectors, RanksThatStartAtOnceThroughTheirOwnNodesWriteAdjacentRanges) {
  const std::array<Rank, 6> ranks;
  const std::uint64_t size = 33 * GetParam();
  for (std::size_t i = 0; i < ranks.size(); ++i) make_node(std::to_string(i));
  for (std::size_t round = 0; round < 10; ++round) {
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const std::uint64_t offset = i * size;
      ranks[i].tell("close");  // So some close while others open.
      ranks[i].tell("open " + range(folder_ / std::to_string(i), offset, size));
      ranks[i].tell(fmt::format("fill {}", ++seed_));
      std::ranges::copy(random_bytes(size, seed_), &expected_[offset]);
    }
    for (const Rank& rank : ranks) {
      for (int order = 0; order < 3; ++order) ASSERT_EQ(rank.answer(), "ok");
    }
    ASSERT_TRUE(read_file(disk_->image()) == expected_);
    ASSERT_TRUE(claimed());
  }
}

TEST_P(SharingSectors, AnOverlapOfOneSectorIsRefusedThroughAnyNodeAndNamesItsOwner) {
  const Rank owner;
  const Rank other;
  ASSERT_EQ(owner.ask(open_part(node_, 1)), "ok");
  const std::string part = "?offset=1048576&size=1048576";
  const std::string second = make_node("second");
  for (const std::string& name :
       {range(node_, 0, kMiB + GetParam()), range(second, 2 * kMiB - GetParam(), kMiB),
        range(second, 0, 8 * kMiB), "block://" + second + "?offset=4k"}) {
    const std::string answer = other.ask("open " + name);
    EXPECT_THAT(answer, IsBusy("the range overlaps " + part));
    EXPECT_THAT(answer, HasSubstr(fmt::format("in process {} (", owner.pid())));
  }
  EXPECT_THAT(other.ask("open block://" + second), IsBusy(") with " + part));
  EXPECT_THAT(other.ask("open " + range(second, 2 * kMiB, GetParam() / 2)),
              ::testing::StartsWith("misaligned"));
  EXPECT_THAT(engine_.open(disk_->name()).info().users,
              ::testing::ElementsAre(::testing::EndsWith(part)));
  expect_fills(owner, kMiB);
}

INSTANTIATE_TEST_SUITE_P(Sectors, SharingSectors, sector_sizes(),
                         ::testing::PrintToStringParamName());

TEST_F(Sharing, OneOfTheRanksThatRaceForARangeGetsIt) {
  const std::array<Rank, 4> ranks;
  const std::array nodes = {node_, make_node("second")};
  for (int round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < ranks.size(); ++i) ranks[i].tell(open_part(nodes[i % 2], 0));
    std::vector<std::string> answers;
    answers.reserve(ranks.size());
    for (const Rank& rank : ranks) answers.push_back(rank.answer());
    const auto lost = IsBusy("overlaps");
    EXPECT_THAT(answers, ::testing::UnorderedElementsAre("ok", lost, lost, lost));
    for (const Rank& rank : ranks) ASSERT_EQ(rank.ask("close"), "ok");
    EXPECT_FALSE(claimed());
  }
}

TEST_F(Sharing, TheClaimLastsWhicheverIsKilledFirstAndItsRangeIsFree) {
  const std::array nodes = {node_, make_node("second"), make_node("third")};
  std::array<std::size_t, 3> deaths = {0, 1, 2};
  do {
    std::array<Rank, 3> ranks;
    const Rank heir;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      ASSERT_EQ(ranks[i].ask(open_part(nodes[i], i)), "ok");
      expect_fills(ranks[i], i * kMiB);
    }
    for (const std::size_t dead : {deaths[0], deaths[1]}) {
      ranks[dead].tell(fmt::format("fill {}", ++seed_));
      ranks[dead].kill();
      // An open waits for a range for a second at most.
      ASSERT_EQ(heir.ask(open_part(nodes[dead], dead)), "ok");
      expect_fills(heir, dead * kMiB);
      ASSERT_EQ(heir.ask("close"), "ok");
      EXPECT_TRUE(claimed());
    }
    expect_fills(ranks[deaths[2]], deaths[2] * kMiB);
    ranks[deaths[2]].kill();
    ASSERT_TRUE(claim_ends());
  } while (std::ranges::next_permutation(deaths).found);
}

TEST_F(Sharing, AKilledRanksStalledWriteKeepsTheClaimUntilItLands) {
  const LoopDevice outer({.size = 32 * kMiB});
  run_tool({"mkfs.ext4", "-qF", "-b4096", "-O^has_journal", outer.path()});
  const Mount mount(outer.path(), folder_ / "frozen", "ext4");
  const std::string image = folder_ / "frozen/image";
  write_file(image, expected_);
  disk_.emplace(LoopOptions{.size = expected_.size(), .over = image});
  Rank rank;
  ASSERT_EQ(rank.ask(open_part(disk_->path(), 0)), "ok");

  const detail::UniqueFd root(::open((folder_ / "frozen").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(::ioctl(root.get(), FIFREEZE, 0), 0);
  const std::string transport = rank.ask("start");
  EXPECT_TRUE(soon([&] { return writes_at_the_device() > 0; }));
  // The other transports do not let the process end before its writes have.
  auto killed = std::async(std::launch::async, [&] { rank.kill(); });
  std::this_thread::sleep_for(300ms);
  EXPECT_TRUE(claimed()) << "through " << transport;
  EXPECT_EQ(::ioctl(root.get(), FITHAW, 0), 0);
  killed.get();
  EXPECT_TRUE(claim_ends());
  disk_.reset();
}

TEST_F(Sharing, AForkedChildKeepsNeitherTheRangeNorTheClaim) {
  Rank parent;
  const Rank other;
  ASSERT_EQ(other.ask(open_part(node_, 1)), "ok");
  ASSERT_EQ(parent.ask(open_part(make_node("second"), 0)), "ok");
  expect_fills(parent, 0);
  ASSERT_EQ(parent.ask("fork"), "ok");
  EXPECT_THAT(other.ask(open_part(node_, 0)), IsBusy("overlaps"));

  parent.kill();
  ASSERT_EQ(other.ask(open_part(node_, 0)), "ok");
  expect_fills(other, 0);
  ASSERT_EQ(other.ask("close"), "ok");
  EXPECT_TRUE(claim_ends());
}

TEST_F(Sharing, EnginesInOneProcessShareAndLeaveNothingBehind) {
  {
    const Engine second;
    const Segment first = open(0, kMiB);
    const Segment same_engine = open(kMiB, kMiB, Cache::use);
    const Segment other_engine =
        second.open(range(make_node("second"), 2 * kMiB, kMiB), Mode::read_write, kOverwrite);
    expect_refused(range(node_, 2 * kMiB, 512), Mode::read_write, kOverwrite, Code::busy,
                   "in this process");
    EXPECT_EQ(first.info().users.size(), 2);
    first.close();
    write_all(same_engine, kMiB);
    write_all(other_engine, 2 * kMiB);
    same_engine.discard(0, 8 * kKiB);
    other_engine.discard(0, 8 * kKiB);
    for (const std::uint64_t at : {kMiB, 2 * kMiB}) std::memset(&expected_[at], 0, 8 * kKiB);
    same_engine.flush();
    same_engine.close();
    EXPECT_TRUE(claimed());
  }
  EXPECT_FALSE(claimed());
  EXPECT_TRUE(read_file(disk_->image()) == expected_);

  const std::size_t descriptors = open_descriptors();
  for (const Segment& segment : {open(0, kMiB), open(kMiB, kMiB)}) segment.close();
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(Sharing, ACachedRangeThatEndsInsideAPageHasTheDeviceAlone) {
  const Segment direct = open(0, 512);
  EXPECT_THAT([&] { open(512, 3584, Cache::use); }, Fails(Code::busy, "whole pages"));
  direct.close();
  const Segment cached = open(512, 3584, Cache::use);
  EXPECT_THAT([&] { open(0, 512); }, Fails(Code::busy, "open for writing in this process"));
}

TEST_F(Sharing, ARangeThatJoinsIsStillCheckedForSignatures) {
  const Segment first = open(0, kMiB);
  run_tool({"mkswap", LoopDevice({.size = kMiB, .over = disk_->image(), .offset = kMiB}).path()});
  expect_refused(range(node_, kMiB, kMiB), Mode::read_write, {}, Code::has_data, "swap");
  EXPECT_EQ(open(kMiB, kMiB).size(), kMiB);
}

TEST_F(Sharing, AnIdleHolderNeverRuns) {
  const Rank holder;
  const Rank other;
  ASSERT_EQ(holder.ask(open_part(node_, 0)), "ok");
  ASSERT_EQ(other.ask(open_part(node_, 1)), "ok");
  const auto activity = [&] {
    std::string lines;
    for (const auto& task :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/task", holder.pid()))) {
      std::ifstream status(task.path() / "status");
      std::string line;
      if (!std::getline(status, line) || !line.ends_with("headrace-share")) continue;
      while (std::getline(status, line)) {
        if (line.starts_with("State") || line.find("ctxt") != std::string::npos) lines += line;
      }
    }
    return lines;
  };
  std::this_thread::sleep_for(200ms);
  const std::string before = activity();
  EXPECT_THAT(before, HasSubstr("sleeping"));
  std::this_thread::sleep_for(300ms);
  EXPECT_EQ(activity(), before);
}

}  // namespace
}  // namespace headrace::test
