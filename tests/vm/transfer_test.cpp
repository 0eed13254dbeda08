// A healthy drive, through each way, sector size and transport.

#include <algorithm>
#include <future>
#include <random>
#include <thread>

#include "segment/system.hpp"
#include "vm/drive.hpp"

namespace headrace::test {
namespace {

using ::testing::AnyOf;

class Transfers : public DriveTest {
 protected:
  void TearDown() override { EXPECT_TRUE(drive_.intact()); }

  Drive drive_{small_disk(), way()};
};

TEST_P(Transfers, ReadOnlyAndOutOfRangeAreRefusedWithNoByteChanged) {
  const std::uint64_t size = drive_.size();
  const Buffer data = random_buffer(2 * sector(), 1);
  const Segment reader = engine_.open(drive_.name());
  EXPECT_EQ(reader.size(), size);
  EXPECT_EQ(reader.alignment(), sector());
  EXPECT_THAT([&] { reader.write(data.data(), sector(), 0).wait(); }, Fails(Code::read_only));
  EXPECT_THAT([&] { reader.discard(0, sector()); }, Fails(Code::read_only));

  run_tool({"/run/busybox", "blockdev", "--setro", drive_.node()});
  EXPECT_THAT([&] { open_writable(drive_); }, Fails(Code::read_only, "--setrw"));
  EXPECT_TRUE(drive_.reads_right(reader, size - sector(), sector()));
  run_tool({"/run/busybox", "blockdev", "--setrw", drive_.node()});

  const Segment writer = open_writable(drive_);
  for (const std::uint64_t at : {size - sector(), size - data.size() + 1, size, -sector()}) {
    EXPECT_THAT([&] { writer.write(data.data(), data.size(), at).wait(); },
                Fails(Code::out_of_range));
    EXPECT_THAT([&] { writer.read(data.data(), data.size(), at).wait(); },
                Fails(Code::out_of_range));
    EXPECT_THAT([&] { writer.discard(at, data.size()); }, Fails(Code::out_of_range));
  }
  EXPECT_TRUE(same_bytes(bytes_of(data), bytes_of(random_buffer(2 * sector(), 1))));
}

TEST_P(Transfers, AnyOffsetLengthAndAddressMovesExactlyItsBytes) {
  const Segment segment = open_writable(drive_);
  std::mt19937_64 random(1);
  for (int round = 0; round < 12; ++round) {
    const std::uint64_t length = 1 + random() % (round == 0 ? 1500000 : 3 * sector());
    const std::uint64_t offset = random() % (drive_.size() - length);
    if (round % 4 == 3) {
      segment.discard(offset, length);
      std::ranges::fill(drive_.expected(offset, length), std::byte{});
    } else {
      const Result result = drive_.scribble(segment, offset, length).result(0);
      EXPECT_EQ(result.bytes, length);
      EXPECT_EQ(result.transport, transport());
    }
    EXPECT_TRUE(drive_.reads_right(segment, offset, length));
  }
  drive_.scribble(segment, drive_.size() - 1, 1).wait();

  // NVMe takes addresses that are only multiples of 4, and the kernel must split at each gap.
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint64_t> places;
  const std::uint64_t length = 3 * sector();
  for (std::uint64_t i = 0; i < 100; ++i) {
    offsets.push_back(i * length);
    places.push_back(i * (length + 4));
  }
  const Pieces pieces{offsets, {&length, 1}, places};
  const Buffer source = random_buffer(places.back() + length, 2);
  const Buffer copy(source.size());
  segment.writev(source.data(), source.size(), pieces).wait();
  segment.readv(copy.data(), copy.size(), pieces).wait();
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    source.load(places[i], drive_.expected(offsets[i], length));
    EXPECT_TRUE(
        same_bytes(bytes_of(copy).subspan(places[i], length), drive_.expected(offsets[i], length)));
  }
}

TEST_P(Transfers, ThreadsThatShareSectorsKeepEachOthersBytes) {
  constexpr std::uint64_t kThreads = 4;
  constexpr std::uint64_t kRecord = 333;
  const Segment segment = open_writable(drive_);
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::uint64_t record = thread; record < 16 * kThreads; record += kThreads) {
        EXPECT_TRUE(drive_.scribble(segment, record * kRecord, kRecord).result(0).ok());
        EXPECT_TRUE(drive_.reads_right(segment, record * kRecord, kRecord));
      }
    });
  }
  drive_.scribble(segment, kMiB, kMiB).wait();
}

TEST_P(Transfers, ACanceledWriteEndsWithEachRequestDoneOrUntouched) {
  const Segment segment = open_writable(drive_);
  const Buffer data = random_buffer(drive_.size(), 3);
  std::vector<Request> requests;
  for (std::uint64_t at = 0; at < drive_.size() && requests.size() < 1000; at += 2 * sector()) {
    requests.push_back(Write(segment, data.data() + at, sector(), at));
  }
  const Batch batch = engine_.submit(requests);
  batch.cancel();
  const std::vector<Result> results = batch.results();
  // Whatever was still to land would now be seen.
  const Bytes sent(data.data(), data.data() + data.size());
  std::ranges::fill(bytes_of(data), std::byte{0xee});
  for (std::size_t i = 0; i < results.size(); ++i) {
    ASSERT_THAT(outcome(results[i]), AnyOf("ok", "canceled"));
    if (!results[i].ok()) continue;
    std::copy_n(&sent[requests[i].offset], sector(),
                drive_.expected(requests[i].offset, sector()).begin());
  }
  EXPECT_TRUE(drive_.reads_right(segment));
}

TEST_P(Transfers, CloseWaitsForWritesAndFreesTheClaim) {
  for (std::uint64_t round = 0; round < 3; ++round) {
    const Segment segment = open_writable(drive_);
    EXPECT_TRUE(drive_.reads_right(segment, 0, kMiB));
    const Batch batch = drive_.scribble(segment, 7 + round * 200000, 300000);
    segment.close();
    ASSERT_TRUE(batch.done());
    batch.wait();
    EXPECT_THAT([&] { drive_.reads_right(segment, 0, 1); },
                Fails(Code::invalid_argument, "closed"));
  }
}

TEST_P(Transfers, AKilledWriterLeavesWhatItFlushedAndNothingLandsLater) {
  const Buffer flushed = random_buffer(kMiB, 4);
  const Buffer endless = random_buffer(kMiB, 5);
  {
    const Child writer([&] {
      // The child is killed, so these are never freed.
      static const Engine engine(engine_options());
      static const Segment segment =
          engine.open(drive_.name(), Mode::read_write, {.overwrite = true});
      segment.write(flushed.data(), kMiB, 0).wait();
      segment.flush();
      std::thread([&] {
        while (true) segment.write(endless.data(), kMiB, kMiB).wait();
      }).detach();
      return "writing";
    });
    ASSERT_EQ(writer.outcome(), "writing");
    EXPECT_THAT([&] { open_writable(drive_); }, Fails(Code::busy));
  }
  const Segment segment = open_writable(drive_);
  drive_.scribble(segment, kMiB, kMiB).wait();
  flushed.load(0, drive_.expected(0, kMiB));
  EXPECT_TRUE(drive_.reads_right(segment));
}

/// Each way with each transport. The sector sizes alternate, so that all of those meet both.
std::vector<DriveTest::ParamType> combinations() {
  std::vector<DriveTest::ParamType> all;
  for (const Way way : {Way::whole, Way::partition, Way::fabric}) {
    for (const char* transport : {"uring", "aio", "posix"}) {
      all.emplace_back(way, all.size() % 2 == 0 ? 512 : 4096, transport);
    }
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Nvme, Transfers, ::testing::ValuesIn(combinations()), describe_drive);

}  // namespace
}  // namespace headrace::test
