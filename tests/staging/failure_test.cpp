#include <cerrno>
#include <thread>

#include "staging/staging_bench.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;
using Fault = FakeAccelerator::Fault;

TEST(Staging, AFailureOfTheAcceleratorFailsTheRequestAndLosesNoChunk) {
  for (const Fault fault : {Fault::pin, Fault::copy_start, Fault::copy_finish}) {
    SCOPED_TRACE(static_cast<int>(fault));
    const StagingBench bench(3 * kMiB, kMiB);
    const Segment cached =
        bench.engine.open(bench.file.path, Mode::read_write, {.cache = Cache::use});
    const FakeMemory memory = bench.gpu->allocate(3 * kMiB);
    bench.gpu->inject(fault);
    for (const Segment* segment : {&bench.segment, &cached}) {
      for (const Op op : {Op::read, Op::write}) {
        const Batch batch = bench.engine.submit({{op, true, segment, memory.data, 3 * kMiB, 0}});
        EXPECT_THAT([&] { batch.wait(); }, Fails(Code::io, "injected fault"));
        EXPECT_EQ(batch.result(0).bytes, 0U);
        EXPECT_FALSE(batch.result(0).crc32c);
      }
    }
    EXPECT_TRUE(same_bytes(read_file(bench.file.path), bench.file.contents));
    bench.gpu->inject(Fault::none);
    EXPECT_TRUE(bench.works());
  }
}

TEST(Staging, APoolThatCannotGrowGoesOnWithWhatItHas) {
  const StagingBench bench(16 * kMiB);
  ASSERT_TRUE(bench.works());
  bench.gpu->inject(Fault::pin);
  const FakeMemory memory = bench.gpu->allocate(16 * kMiB);
  bench.segment.read(memory.data, 16 * kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(memory.shadow, bench.file.contents));
}

TEST(Staging, AFailedReadLeavesNoBytesOfAnEarlierUseOfItsChunk) {
  const StagingBench bench(2 * kMiB, kMiB);
  ASSERT_TRUE(bench.works());
  bench.faults->fail(EIO, {kMiB});
  const FakeMemory memory = bench.gpu->allocate(kMiB);
  const Result result = bench.segment.read(memory.data, kMiB, kMiB).result(0);
  ASSERT_FALSE(result.ok());
  EXPECT_EQ(result.error->system_errno(), EIO);
  EXPECT_THAT(result.error->what(), HasSubstr(bench.file.path));
  EXPECT_TRUE(all_zero(memory.shadow));
  EXPECT_TRUE(bench.works());
}

TEST(Staging, ACanceledBatchDoesNotEndWhileACopyCanStillTouchItsMemory) {
  for (const Op op : {Op::read, Op::write}) {
    const StagingBench bench(4 * kMiB, kMiB);
    const FakeMemory memory = bench.gpu->allocate(4 * kMiB);
    bench.gpu->hold_copies(true);
    const Batch batch =
        bench.engine.submit({{op, false, &bench.segment, memory.data, 4 * kMiB, 0}});
    EXPECT_TRUE(eventually([&] { return bench.gpu->counts().copies_started > 0; }));
    batch.cancel();
    EXPECT_FALSE(batch.done_within(kMoment));
    bench.gpu->hold_copies(false);
    EXPECT_EQ(outcome(batch.result(0)), "canceled");
    EXPECT_TRUE(all_zero(memory.shadow.last(kMiB)));
    EXPECT_TRUE(bench.works());
  }
}

TEST(Staging, AStalledTransferLeavesChunksForOthers) {
  const StagingBench bench(4 * kMiB, kMiB);
  const FakeMemory memory = bench.gpu->allocate(3 * kMiB);
  bench.faults->hold({kMiB});
  const Batch stalled = bench.segment.write(memory.data, 3 * kMiB, kMiB);
  EXPECT_TRUE(bench.faults->await_held());
  EXPECT_TRUE(bench.works());
  bench.faults->release();
}

TEST(Staging, AStalledDeviceLeavesChunksHoweverManyThreadsFeedIt) {
  constexpr std::uint64_t kThreads = 8;
  constexpr std::uint64_t kEach = 16;
  const StagingBench bench(kMiB, kMiB);
  const FakeMemory memory = bench.gpu->allocate(kMiB);
  const RandomFile other(kMiB, 2, "/dev/shm");
  const Segment healthy = bench.engine.open(other.path);
  const FakeMemory copy = bench.gpu->allocate(kMiB);
  bench.faults->hold();
  std::vector<Batch> stalled(kThreads * kEach);
  for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
    std::thread([&] {
      for (std::uint64_t i = thread * kEach; i < (thread + 1) * kEach; ++i) {
        stalled[i] = bench.segment.read(memory.data + i * kPage, kPage, i * kPage);
      }
    }).join();
  }
  EXPECT_FALSE(stalled.back().done_within(kMoment));

  const Batch batch = healthy.read(copy.data, kMiB, 0);
  EXPECT_TRUE(batch.done_within(kPatience));
  bench.faults->release();
  batch.wait();
  for (const Batch& each : stalled) each.wait();
  EXPECT_TRUE(same_bytes(copy.shadow, other.contents));
  EXPECT_TRUE(same_bytes(memory.shadow.first(stalled.size() * kPage),
                         bench.file.at(0, stalled.size() * kPage)));
}

TEST(Staging, ABatchEndsAtItsDeadlineWhileStalledBatchesHoldThePool) {
  constexpr std::uint64_t kPart = 64 * kKiB;
  const StagingBench bench(4 * kMiB, kMiB);
  const FakeMemory memory = bench.gpu->allocate(4 * kMiB);
  const Segment cached = bench.engine.open(bench.file.path, Mode::read, {.cache = Cache::use});
  Bytes warm(kMiB);
  cached.read(warm.data(), kMiB, 0).wait();
  bench.faults->hold({kMiB});
  std::vector<Batch> stalled;
  for (std::uint64_t at = kMiB; at < 4 * kMiB; at += kPart) {
    const Op op = stalled.size() % 2 == 0 ? Op::read : Op::write;
    stalled.push_back(
        bench.engine.submit({{op, false, &bench.segment, memory.data + at, kPart, at}}));
  }
  EXPECT_FALSE(stalled.back().done_within(kMoment));

  std::vector<Batch> late;
  for (const Segment* segment : {&bench.segment, &cached}) {
    late.push_back(segment->read(bench.gpu->allocate(kMiB).data, kMiB, 0, {.deadline = 5ms}));
    EXPECT_TRUE(late.back().done_within(kPatience));
  }
  bench.faults->release();
  for (const Batch& batch : late) {
    EXPECT_THAT(outcome(batch.result(0)), ::testing::AnyOf("timed_out", "ok"));
  }
  for (const Batch& batch : stalled) batch.wait();
}

}  // namespace
}  // namespace headrace::test
