#include <fmt/core.h>
#include <sys/stat.h>

#include <future>
#include <random>

#include "segment/fixture.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

std::uint64_t allocated_bytes(const std::string& path) {
  struct stat status {};
  EXPECT_EQ(::stat(path.c_str(), &status), 0);
  return static_cast<std::uint64_t>(status.st_blocks) * 512;
}

/// Writes and discards at random, and returns what the segment should then hold.
Bytes write_and_discard(const Segment& segment) {
  Bytes expected = random_bytes(segment.size(), 1);
  segment.write(expected.data(), expected.size(), 0).wait();
  std::mt19937_64 random(7);
  for (int round = 0; round < 60; ++round) {
    const std::uint64_t grain = round % 3 == 0 ? 512 : 1;
    const std::uint64_t offset = random() % expected.size() / grain * grain;
    const std::uint64_t length = std::min(random() % (round % 2 == 0 ? 40000 : 900) / grain * grain,
                                          expected.size() - offset);
    segment.discard(offset, length);
    std::fill_n(&expected[offset], length, std::byte{});
  }
  segment.discard(expected.size() - 1, 1);
  expected.back() = {};
  return expected;
}

using Discard = SegmentTest;

TEST_F(Discard, ZeroesAnyRangeOfAFileAndNothingElse) {
  for (const Cache cache : {Cache::automatic, Cache::bypass, Cache::use}) {
    const Segment file = engine_.open(folder_ / "file", Mode::create,
                                      {.size = kMiB + 77, .overwrite = true, .cache = cache});
    const Bytes expected = write_and_discard(file);
    EXPECT_TRUE(same_bytes(read_all(file), expected));
    EXPECT_TRUE(same_bytes(read_file(folder_ / "file"), expected));
  }
}

TEST_F(Discard, FreesAFilesBlocksAndKeepsItsSize) {
  const RandomFile file(4 * kMiB);
  const Segment segment = engine_.open(file.path, Mode::read_write);
  segment.discard(kMiB, 3 * kMiB);
  EXPECT_EQ(segment.size(), 4 * kMiB);
  EXPECT_LT(allocated_bytes(file.path), 2 * kMiB);
}

TEST_F(Discard, AWrongOneChangesNothing) {
  const RandomFile file(kMiB);
  const Segment segment = engine_.open(file.path, Mode::read_write, {.strict_alignment = true});
  EXPECT_THAT([&] { engine_.open(file.path).discard(0, kPage); }, Fails(Code::read_only, "r+"));
  EXPECT_THAT([&] { segment.discard(kPage, kMiB); }, Fails(Code::out_of_range, "1048576 bytes"));
  EXPECT_THAT([&] { segment.discard(kPage, -kPage); }, Fails(Code::out_of_range));
  EXPECT_THAT([&] { segment.discard(kMiB + 1, 0); }, Fails(Code::out_of_range));
  EXPECT_THAT([&] { segment.discard(1, 2 * kPage); }, Fails(Code::misaligned, "strict_alignment"));
  segment.discard(kMiB, 0);
  segment.close();
  EXPECT_THAT([&] { segment.discard(0, kPage); }, Fails(Code::invalid_argument, "closed"));
  EXPECT_TRUE(same_bytes(read_file(file.path), file.contents));
}

TEST_F(Discard, IsUnsupportedWhereThereAreNoHoles) {
  if (const auto why = Mount::unavailable()) GTEST_SKIP() << *why;
  const Mount mount("none", folder_.path(), "ramfs");
  const Bytes contents = random_bytes(4 * kPage, 1);
  write_file(folder_ / "file", contents);
  EXPECT_THAT([&] { engine_.open(folder_ / "file", Mode::read_write).discard(1, 3 * kPage); },
              Fails(Code::unsupported, "write zeros"));
  EXPECT_TRUE(same_bytes(read_file(folder_ / "file"), contents));
}

TEST_F(Discard, FollowsTheRequestsSubmittedBeforeIt) {
  const Workbench bench;
  const Buffer data = random_buffer(kPage, 2);
  const Buffer old = random_buffer(kPage, 3);
  bench.faults->hold();
  const Batch write = bench.segment.write(data.data(), kPage, 0);
  const Batch read = bench.segment.read(old.data(), kPage, kPage);
  auto discard = std::async(std::launch::async, [&] { bench.segment.discard(0, 2 * kPage); });
  EXPECT_EQ(discard.wait_for(kMoment), std::future_status::timeout);
  bench.faults->release();
  discard.get();
  EXPECT_TRUE(write.done() && read.done());
  EXPECT_TRUE(same_bytes(bytes_of(old), bench.file.at(kPage, kPage)));
  EXPECT_TRUE(all_zero(std::span<const std::byte>(read_file(bench.file.path)).first(2 * kPage)));
}

using DiscardDevice = DeviceTest;

TEST_P(DiscardDevice, ZeroesAnyPartOfARangeAndNothingElse) {
  for (const Cache cache : {Cache::automatic, Cache::use}) {
    const LoopDevice disk = partitioned_disk();
    write_at(disk.image(), kMiB, random_bytes(7 * kMiB, 4));
    Bytes image = read_file(disk.image());
    const Segment range =
        engine_.open(fmt::format("{}?offset={}&size=1M", disk.name(2), GetParam()),
                     Mode::read_write, {.overwrite = true, .cache = cache});
    const Bytes expected = write_and_discard(range);
    EXPECT_TRUE(range.info().discard_zeroes);
    EXPECT_TRUE(same_bytes(read_all(range), expected));
    range.flush();
    std::ranges::copy(expected, &image[disk.start(2) + GetParam()]);
    EXPECT_TRUE(same_bytes(read_file(disk.image()), image));
  }
}

TEST_P(DiscardDevice, GivesTheSpaceBack) {
  const LoopDevice disk = whole_disk();
  write_at(disk.image(), 0, random_bytes(8 * kMiB, 1));
  engine_.open(disk.name(), Mode::read_write, kOverwrite).discard(0, 8 * kMiB);
  EXPECT_LT(allocated_bytes(disk.image()), kMiB);
}

TEST_P(DiscardDevice, KeepsWhatIsWrittenMeanwhileToTheRestOfItsSectors) {
  const LoopDevice disk = whole_disk();
  const Segment segment = engine_.open(disk.name(), Mode::read_write);
  const std::uint64_t stride = 4ULL * GetParam();
  Bytes expected = random_bytes(100 * stride, 1);
  segment.write(random_bytes(expected.size(), 2).data(), expected.size(), 0).wait();
  auto writer = std::async(std::launch::async, [&] {
    for (std::uint64_t at = 0; at < expected.size(); at += stride) {
      segment.write(&expected[at], 100, at).wait();
    }
  });
  for (std::uint64_t at = 0; at < expected.size(); at += stride) {
    segment.discard(at + 100, stride - 100);
    std::fill_n(&expected[at + 100], stride - 100, std::byte{});
  }
  writer.get();
  EXPECT_TRUE(
      same_bytes(std::span<const std::byte>(read_all(segment)).first(expected.size()), expected));
}

INSTANTIATE_TEST_SUITE_P(Sectors, DiscardDevice, sector_sizes(),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace headrace::test
