// Sound requests that the device, or the file, lets down.

#include <sys/mount.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>

#include "support/loop_device.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;

TEST(Failure, SurvivesWithItsErrnoAndNameWhileAnotherSliceStalls) {
  const Workbench bench(3 * kMiB);
  const Buffer memory(3 * kMiB);
  bench.faults->hold({0, 1});
  bench.faults->fail(ENODATA, {3 * kMiB - 1, 1});
  const Batch batch = bench.segment.read(memory.data(), 3 * kMiB, 0, {.checksum = true});
  EXPECT_TRUE(bench.faults->await_held());
  EXPECT_FALSE(batch.done_within(kMoment));
  batch.cancel();
  bench.faults->release();

  EXPECT_THAT([&] { batch.wait(); }, Fails(Code::io, bench.file.path));
  const Result result = batch.result(0);
  ASSERT_FALSE(result.ok());
  EXPECT_EQ(result.error->system_errno(), ENODATA);
  EXPECT_THAT(result.error->what(), HasSubstr("read"));
  EXPECT_LT(result.bytes, 3 * kMiB);
  EXPECT_EQ(result.transport, "faulty");
  EXPECT_FALSE(result.crc32c);
}

TEST(Failure, SparesTheOtherRequestsAndWaitThrowsTheFirst) {
  const Workbench bench;
  const SpacedPages pages(bench.segment, Op::read, 100);
  bench.faults->fail(EACCES, {pages.requests[10].offset, 1});
  bench.faults->fail(EIO, {pages.requests[90].offset, 1});
  bench.faults->hold({pages.requests[10].offset, 1});
  const Batch batch = bench.engine.submit(pages.requests);
  EXPECT_FALSE(batch.done_within(kMoment));
  bench.faults->release();
  EXPECT_THAT([&] { batch.wait(); }, Fails(Code::permission_denied));
  EXPECT_EQ(outcome(batch.result(90)), "io");
  EXPECT_EQ(count_outcomes(batch, "ok"), 98U);
  for (std::size_t i = 0; i < 100; ++i) {
    if (i == 10 || i == 90) continue;
    EXPECT_TRUE(same_bytes(pages.page(i), bench.file.at(pages.requests[i].offset, kPage)));
  }
}

TEST(Failure, NoProgressIsAnErrorAndNotAnEndlessLoop) {
  const Workbench bench(kMiB, {.routes = {{.transports = {"faulty"}}}});
  const Buffer memory(kPage);
  for (const int system_errno : {0, EAGAIN}) {
    bench.faults->fail(system_errno);
    for (const Op op : {Op::read, Op::write}) {
      const Batch batch = bench.engine.submit(
          {{op, false, &bench.segment, memory.data(), kPage, 0}}, {.deadline = kMoment});
      EXPECT_TRUE(batch.done_within(kPatience));
      batch.cancel();
      EXPECT_FALSE(batch.result(0).ok());
      EXPECT_EQ(batch.result(0).bytes, 0U);
    }
    bench.faults->heal();
  }
}

TEST(Failure, NoSpaceIsReportedAndTheNextRequestWorks) {
  const Workbench bench(4 * kMiB);
  const Buffer source = random_buffer(4 * kMiB, 2);
  bench.faults->fail(ENOSPC, {kMiB});
  EXPECT_THAT([&] { bench.segment.write(source.data(), 4 * kMiB, 0).wait(); },
              Fails(Code::no_space, bench.file.path));
  bench.faults->heal();
  bench.segment.write(source.data(), 4 * kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(read_file(bench.file.path), bytes_of(source)));
}

TEST(Failure, AFileSystemThatFillsUpGivesNoSpaceAndTheNextRequestWorks) {
  const TempDir folder;
  if (::mount("headrace-test", folder.path().c_str(), "tmpfs", 0, "size=1m") != 0) {
    GTEST_SKIP() << "this process may not mount a small file system";
  }
  const std::shared_ptr<const char> mounted(folder.path().c_str(),
                                            [](const char* at) { ::umount2(at, MNT_DETACH); });
  const std::string path = folder / "sparse.bin";
  write_file(path, {});
  std::filesystem::resize_file(path, 4 * kMiB);
  const Engine engine;
  const Segment segment = engine.open(path, Mode::read_write);
  const Buffer source = random_buffer(4 * kMiB, 2);
  segment.write(source.data() + kPage, kPage, 0).wait();
  EXPECT_THAT([&] { segment.write(source.data(), 4 * kMiB - kPage, kPage).wait(); },
              Fails(Code::no_space, path));
  segment.write(source.data(), kPage, 0).wait();
  const Bytes stored = read_file(path);
  EXPECT_TRUE(same_bytes(std::span(stored).first(kPage), bytes_of(source).first(kPage)));
}

TEST(Failure, AFailedReadOfASectorToModifyWritesNothingAndFreesTheSector) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const LoopDevice disk({.size = kMiB, .sector_size = 4096});
  const auto faults = std::make_shared<FaultyTransport>(builtin_transport());
  const Engine engine({.extra_transports = {faults}});
  const Segment segment = engine.open(disk.name(), Mode::read_write);
  const Bytes source = random_bytes(10, 2);
  faults->fail(EIO);
  EXPECT_THAT([&] { segment.write(source.data(), 10, 5).wait(); }, Fails(Code::io, disk.path()));
  for (const auto& slice : faults->seen()) EXPECT_EQ(slice.op, Op::read);
  faults->heal();
  segment.write(source.data(), 10, 20).wait();
  Bytes expected(kMiB);
  std::memcpy(&expected[20], source.data(), 10);
  EXPECT_TRUE(same_bytes(read_file(disk.image()), expected));
}

TEST(Failure, AFileThatWasTruncatedIsNeitherReadPastItsEndNorGrown) {
  const Engine engine;
  const Buffer memory(64 * kKiB);
  for (const Cache cache : {Cache::automatic, Cache::bypass, Cache::use}) {
    const RandomFile file(kMiB);
    const Segment segment = engine.open(file.path, Mode::read_write, {.cache = cache});
    std::filesystem::resize_file(file.path, kPage);
    EXPECT_THAT([&] { segment.read(memory.data(), memory.size(), 0).wait(); },
                Fails(Code::out_of_range, file.path));
    EXPECT_TRUE(all_zero(bytes_of(memory).subspan(kPage)));
    EXPECT_THAT([&] { segment.write(memory.data(), kPage, kPage).wait(); },
                Fails(Code::out_of_range, file.path));
    EXPECT_TRUE(same_bytes(read_file(file.path), file.at(0, kPage)));
  }
}

TEST(Failure, ATruncationInFlightIsAnErrorAndGivesNoStaleBytes) {
  constexpr std::uint64_t kLength = 64 * kKiB;
  for (const std::uint64_t left : {kPage, kPage + 100}) {
    for (const std::uint64_t misalignment : {0, 1}) {
      const Workbench bench(kMiB, {.staging_bytes = kMiB});
      const Buffer earlier(kMiB + 1);
      bench.segment.read(earlier.data() + 1, kMiB, 0).wait();

      const Buffer memory(kLength + 1);
      bench.faults->hold();
      const Batch batch = bench.segment.read(memory.data() + misalignment, kLength, 0);
      EXPECT_TRUE(bench.faults->await_held());
      std::filesystem::resize_file(bench.file.path, left);
      bench.faults->release();
      EXPECT_THAT([&] { batch.wait(); }, Fails(Code::out_of_range, bench.file.path));
      EXPECT_LE(batch.result(0).bytes, left);
      EXPECT_TRUE(all_zero(bytes_of(memory).subspan(misalignment + left)));
    }
  }
}

TEST(Flush, WaitsForEarlierWrites) {
  const Workbench bench;
  const Buffer source = random_buffer(kMiB, 2);
  for (const std::uint64_t length : {kPage, kMiB}) {
    bench.faults->hold();
    const Batch batch = bench.segment.write(source.data(), length, 0);
    auto flushing = std::async(std::launch::async, [&] { bench.segment.flush(); });
    EXPECT_EQ(flushing.wait_for(kMoment), std::future_status::timeout);
    bench.faults->release();
    flushing.get();
    const Bytes stored = read_file(bench.file.path);
    EXPECT_TRUE(same_bytes(std::span(stored).first(length), bytes_of(source).first(length)));
  }
}

TEST(Flush, DoesNotWaitForLaterWrites) {
  const Workbench bench;
  const Buffer source(kPage);
  const Segment& segment = bench.segment;
  std::atomic<bool> flushed = false;
  // Two writes take turns, so that one is always in flight.
  Batch batch = segment.write(source.data(), kPage, 0);
  const auto flushing = std::async(std::launch::async, [&] {
    segment.flush();
    flushed = true;
  });
  std::uint64_t turn = 0;
  const auto end = std::chrono::steady_clock::now() + kPatience;
  while (!flushed && std::chrono::steady_clock::now() < end) {
    batch = segment.write(source.data(), kPage, ++turn % 2 * kPage);
  }
  EXPECT_TRUE(flushed);
}

}  // namespace
}  // namespace headrace::test
