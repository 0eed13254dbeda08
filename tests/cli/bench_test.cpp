#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "cli/bench/submitter.hpp"
#include "command.hpp"
#include "headrace/engine.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/loop_device.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Bench : public ::testing::Test {
 protected:
  Exit bench(Arguments arguments) const {
    arguments.insert(arguments.begin(), {"bench", "--json", "--seconds", "0.03"});
    return run(arguments, {.folder = dir.path()});
  }

  const TempDir dir;
};

TEST_F(Bench, FiguresAgreeWithEachOther) {
  const Exit exit = bench({"--file-size", "1M", "--size", "8k", "--depth", "10", "--threads", "2"});
  ASSERT_TRUE(succeeded(exit));
  const double seconds = exit.number("/seconds");
  EXPECT_GE(seconds, 0.03);
  EXPECT_GE(exit.number("/ops"), 20);
  EXPECT_EQ(exit.number("/bytes"), exit.number("/ops") * 8192);
  EXPECT_DOUBLE_EQ(exit.number("/bytes_per_second"), exit.number("/bytes") / seconds);
  EXPECT_DOUBLE_EQ(exit.number("/ops_per_second"), exit.number("/ops") / seconds);
  EXPECT_GT(exit.number("/cpu_seconds"), 0);
  EXPECT_GT(exit.number("/latency_p50_us"), 0);
  EXPECT_LE(exit.number("/latency_p50_us"), exit.number("/latency_p99_us"));
  EXPECT_LE(exit.number("/latency_p99_us"), seconds * 1.01e6);
  EXPECT_EQ(exit.number("/batch"), 2);
  EXPECT_THAT(names_in(dir.path()), IsEmpty());
}

TEST_F(Bench, EveryShapeOfWorkMovesTheRightBytes) {
  const std::vector<Arguments> shapes{{"--depth", "1"},
                                      {"--depth", "7", "--batch", "3", "--threads", "3"},
                                      {"--size", "1000", "--no-register"},
                                      {"--size", "200k", "--depth", "8", "--cache", "auto"}};
  for (const char* op : {"read", "write"}) {
    for (Arguments shape : shapes) {
      shape.insert(shape.end(), {"--op", op, "--file-size", "1M", "--verify"});
      const Exit exit = bench(shape);
      ASSERT_TRUE(succeeded(exit));
      EXPECT_GT(exit.number("/verified_requests"), 0);
    }
  }
}

TEST_F(Bench, ReportsTheTransportAndThePageCache) {
  const Exit exit = bench({"--file-size", "1M", "--cache", "use", "--transport", "posix"});
  ASSERT_TRUE(succeeded(exit));
  EXPECT_EQ(exit.text("/transport"), "posix");
  EXPECT_TRUE(exit.flag("/page_cache_used"));
}

TEST_F(Bench, AnExistingFileIsWrittenOnlyWithOverwrite) {
  const Bytes before = random_bytes(3 * 4096 + 100, 1);
  write_file(dir / "file", before);
  EXPECT_TRUE(succeeded(bench({"file", "--verify"})));
  EXPECT_TRUE(failed(bench({"file", "--op", "write"}), "has_data", "--overwrite"));
  EXPECT_TRUE(failed(bench({"file", "--op", "write", "--overwrite", "--size", "16k"}),
                     "out_of_range", "--size"));
  EXPECT_EQ(read_file(dir / "file"), before);

  // It has fewer places than a batch has writes.
  const Exit exit = bench({"file", "--op", "write", "--overwrite"});
  ASSERT_TRUE(succeeded(exit));
  EXPECT_EQ(exit.number("/batch"), 3);
  const Bytes after = read_file(dir / "file");
  ASSERT_EQ(after.size(), before.size());
  EXPECT_NE(after, before);
  EXPECT_LT(std::count(after.begin(), after.end(), std::byte{0}), 200);
  EXPECT_TRUE(std::equal(after.end() - 100, after.end(), before.end() - 100));
}

TEST_F(Bench, WritesStayInsideARangeOfADevice) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk({.size = 3 * kMiB, .sector_size = 4096});
  const Exit exit = bench({disk.name() + "?offset=1M&size=1M", "--op", "write", "--overwrite",
                           "--size", "64k", "--verify"});
  ASSERT_TRUE(succeeded(exit));
  EXPECT_FALSE(exit.flag("/page_cache_used"));
  const Bytes image = read_file(disk.image());
  const auto zeros_in = [&](std::size_t mib) {
    return std::count(&image[mib * kMiB], &image[mib * kMiB] + kMiB, std::byte{0});
  };
  EXPECT_EQ(zeros_in(0), kMiB);
  EXPECT_LT(zeros_in(1), kMiB / 100);
  EXPECT_EQ(zeros_in(2), kMiB);
}

TEST_F(Bench, TheTemporaryFileHoldsDataAndDoesNotSurviveAKill) {
  for (const bool like_nfs : {false, true}) {
    Command command({"bench", "--dir", dir.path(), "--file-size", "64k", "--seconds", "600"},
                    {.like_nfs = like_nfs});
    const std::string file = command.wait_for_file_in(dir.path());
    wait_until([&] {
      drop_from_cache(file);
      const Bytes bytes = read_file(file);
      return std::count(bytes.begin(), bytes.end(), std::byte{0}) < 1000;
    });
    command.signal(SIGKILL);
    EXPECT_EQ(command.wait().status, -SIGKILL);
    EXPECT_THAT(names_in(dir.path()), IsEmpty());
  }
}

TEST_F(Bench, AFailureInOneThreadEndsTheRun) {
  Command command({"bench", "--json", "--dir", dir.path(), "--file-size", "64k", "--seconds", "600",
                   "--threads", "3"});
  const std::string file = command.wait_for_file_in(dir.path());
  wait_until([&] {
    drop_from_cache(file);
    return read_file(file) != Bytes(64 * kKiB);
  });
  std::filesystem::resize_file(file, 0);
  const Exit exit = command.wait();
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr("a temporary file in " + dir.path().string()));
}

TEST_F(Bench, MissingMemoryOrFolderIsAClearFailure) {
  EXPECT_TRUE(failed(bench({"--memory", "cuda:999"}), "unsupported", "cuda"));
  EXPECT_TRUE(failed(bench({"--dir", "absent"}), "not_found", "absent"));
}

TEST_F(Bench, VerificationFindsOneWrongByte) {
  Bytes bytes = random_bytes(16 * kKiB, 1);
  write_file(dir / "file", bytes);
  bytes[9000] ^= std::byte{1};
  write_file(dir / "other", bytes);
  const Engine engine;
  const Segment file = engine.open(dir / "file");
  const Buffer buffer(bytes.size());
  cli::Submitter submitter({&file, &buffer, Op::read, 4096, 4, 4, 2}, 0);
  submitter.run({}, false);
  EXPECT_EQ(submitter.latencies().total(), 4U);
  EXPECT_EQ(submitter.verify(file, 8), 8U);
  EXPECT_THAT([&] { submitter.verify(engine.open(dir / "other"), 4); },
              Fails(Code::corrupt, "offset 8192"));
}

TEST(Shuffle, AnyRunOfCountNumbersHasEachOnce) {
  for (const std::uint64_t count : {1, 2, 3, 16, 17, 1000, 4096}) {
    cli::Shuffle shuffle(count, ~std::uint64_t{5});
    std::vector<std::uint64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    for (int round = 0; round < 3; ++round) {
      shuffle.next();
      std::vector<std::uint64_t> drawn(count);
      for (std::uint64_t& number : drawn) number = shuffle.next();
      std::sort(drawn.begin(), drawn.end());
      EXPECT_EQ(drawn, all);
    }
  }
}

TEST(Shuffle, StepsHaveNoPatternThatReadAheadCouldFollow) {
  constexpr std::uint64_t kCount = 65536;
  cli::Shuffle shuffle(kCount, 1);
  std::vector<int> steps(kCount);
  for (std::uint64_t i = 0, last = 0; i < kCount; ++i) {
    const std::uint64_t number = shuffle.next();
    ++steps[(number - std::exchange(last, number)) % kCount];
  }
  EXPECT_LT(*std::max_element(steps.begin(), steps.end()), 100);
}

TEST(Histogram, PercentilesAreWithinOnePercent) {
  for (const std::uint64_t value : {0UL, 1UL, 127UL, 128UL, 129UL, 54321UL, 1UL << 40, ~0UL / 2}) {
    cli::Histogram histogram;
    cli::Histogram tail;
    histogram.add(value, 98);
    tail.add(2 * value, 2);
    histogram.merge(tail);
    const auto exact = static_cast<double>(value);
    EXPECT_NEAR(static_cast<double>(histogram.percentile(98)), exact, exact / 100);
    EXPECT_NEAR(static_cast<double>(histogram.percentile(99)), 2 * exact, exact / 50);
  }
}

}  // namespace
}  // namespace headrace::test
