#include <algorithm>
#include <cerrno>
#include <random>
#include <thread>

#include "staging/staging_bench.hpp"

namespace headrace::test {
namespace {

using ::testing::HasSubstr;
using Fault = FakeAccelerator::Fault;

struct KvShape {
  const char* model;
  std::uint64_t pieces_in_page;
  std::uint64_t piece_bytes;

  friend std::ostream& operator<<(std::ostream& out, const KvShape& shape) {
    return out << shape.model;
  }
};

class KvPages : public ::testing::TestWithParam<KvShape> {};

TEST_P(KvPages, ScatteredPagesAreStoredInARowAndComeBackToOtherSlots) {
  const std::uint64_t piece = GetParam().piece_bytes;
  const std::uint64_t count = 3 * GetParam().pieces_in_page;
  const std::uint64_t pool_bytes = 2 * count * piece;
  const StagingBench bench(count * piece);
  std::vector<std::uint64_t> offsets(count);
  std::vector<std::uint64_t> places(count);
  for (std::uint64_t i = 0; i < count; ++i) {
    offsets[i] = i * piece;
    places[i] = 2 * i * piece;
  }
  std::mt19937 order(1);
  const Pieces pieces{offsets, {&piece, 1}, places};

  std::shuffle(places.begin(), places.end(), order);
  const FakeMemory source = bench.random_memory(pool_bytes, 2);
  bench.segment.writev(source.data, pool_bytes, pieces).wait();
  const Bytes stored = read_file(bench.file.path);
  for (std::uint64_t i = 0; i < count; ++i) {
    ASSERT_TRUE(same_bytes(std::span(stored).subspan(offsets[i], piece),
                           source.shadow.subspan(places[i], piece)));
  }

  std::shuffle(places.begin(), places.end(), order);
  Bytes expected(pool_bytes);
  for (std::uint64_t i = 0; i < count; ++i) {
    std::memcpy(&expected[places[i]], &stored[offsets[i]], piece);
  }
  // The comparison above has left the file in the page cache.
  for (const Cache cache : {Cache::automatic, Cache::bypass}) {
    const Segment segment = bench.engine.open(bench.file.path, Mode::read, {.cache = cache});
    const FakeMemory pool = bench.gpu->allocate(pool_bytes);
    const std::size_t copies_before = bench.gpu->counts().copies_started;
    segment.readv(pool.data, pool_bytes, pieces).wait();
    EXPECT_TRUE(same_bytes(pool.shadow, expected));
    EXPECT_LT(bench.gpu->counts().copies_started - copies_before, count / 4)
        << "pieces must share copies";
  }
}

INSTANTIATE_TEST_SUITE_P(Staging, KvPages,
                         ::testing::Values(KvShape{"llama_8b", 64, 32 * kKiB},
                                           KvShape{"llama_70b_rank", 160, 4 * kKiB},
                                           KvShape{"deepseek_mla", 61, 18 * kKiB}),
                         ::testing::PrintToStringParamName());

TEST(Staging, TenTimesThePoolInFlightFinishesWithinThePinnedLimit) {
  constexpr std::uint64_t kHalf = 10 * kMiB;
  constexpr std::uint64_t kPart = kHalf / 4;
  const StagingBench bench(2 * kHalf, 2 * kMiB);
  const FakeMemory source = bench.random_memory(kHalf, 2);
  for (const Cache cache : {Cache::bypass, Cache::use}) {
    const Segment segment = bench.engine.open(bench.file.path, Mode::read_write, {.cache = cache});
    const FakeMemory target = bench.gpu->allocate(kHalf);
    std::vector<Batch> batches;
    for (std::uint64_t at = 0; at < kHalf; at += kPart) {
      batches.push_back(segment.read(target.data + at, kPart, at));
      batches.push_back(segment.write(source.data + at, kPart, kHalf + at));
    }
    for (const Batch& batch : batches) batch.wait();
    const Bytes stored = read_file(bench.file.path);
    EXPECT_TRUE(same_bytes(target.shadow, bench.file.at(0, kHalf)));
    EXPECT_TRUE(same_bytes(std::span(stored).last(kHalf), source.shadow));
  }
  EXPECT_GT(bench.gpu->counts().peak_pinned_bytes, 0U);
  EXPECT_LE(bench.gpu->counts().peak_pinned_bytes, 2 * kMiB);
}

TEST(Staging, NothingIsPinnedBeforeItIsNeededOrAfterTheEngineIsGone) {
  const auto gpu = std::make_shared<FakeAccelerator>();
  {
    const StagingBench bench(kMiB, 256 * kMiB, gpu);
    const Buffer host(kMiB);
    bench.segment.read(host.data(), kMiB, 0).wait();
    EXPECT_EQ(gpu->counts().peak_pinned_bytes, 0U);
    EXPECT_TRUE(bench.works());
    EXPECT_LT(gpu->counts().peak_pinned_bytes, 64 * kMiB);
  }
  EXPECT_EQ(gpu->counts().pinned_bytes, 0U);
}

TEST(Staging, OneBatchSpansTwoDevicesAndTheHostEvenWithTheSmallestPool) {
  constexpr std::uint64_t kPiece = 100'001;
  constexpr std::uint64_t kRounds = 8;
  for (const std::uint64_t staging_bytes : {256 * kMiB, kMiB}) {
    const StagingBench bench(3 * kRounds * kPiece, staging_bytes);
    const Buffer host(kRounds * kPiece);
    const std::vector<FakeMemory> places = {bench.gpu->allocate(host.size(), 0),
                                            bench.gpu->allocate(host.size(), 1),
                                            {host.data(), bytes_of(host)}};
    std::vector<Request> requests;
    for (std::uint64_t i = 0; i < 3 * kRounds; ++i) {
      requests.push_back(
          Read(bench.segment, places[i % 3].data + i / 3 * kPiece, kPiece, i * kPiece));
    }
    const Batch batch = bench.engine.submit(requests);
    batch.wait();
    for (std::uint64_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(same_bytes(places[i % 3].shadow.subspan(i / 3 * kPiece, kPiece),
                             bench.file.at(i * kPiece, kPiece)));
      EXPECT_EQ(batch.result(i).transport, "faulty");
    }
    EXPECT_LE(bench.gpu->counts().peak_pinned_bytes, staging_bytes);
  }
}

TEST(Staging, ManyThreadsShareASmallPool) {
  constexpr std::uint64_t kShare = 300'000;
  const StagingBench bench(6 * kShare, 2 * kMiB);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 6; ++i) {
    threads.emplace_back([&bench, i] {
      for (int round = 0; round < 5; ++round) {
        const FakeMemory source = bench.random_memory(kShare, 10 * i + round, i % 2);
        const FakeMemory target = bench.gpu->allocate(kShare, round % 2);
        bench.segment.write(source.data, kShare, i * kShare).wait();
        bench.segment.read(target.data, kShare, i * kShare).wait();
        EXPECT_TRUE(same_bytes(target.shadow, source.shadow));
      }
    });
  }
}

TEST(Staging, ARequestThatRunsPastItsAllocationIsRefused) {
  const StagingBench bench;
  const FakeMemory memory = bench.gpu->allocate(kPage);
  EXPECT_THAT([&] { (void)bench.segment.read(memory.data + 1, kPage, 0); },
              Fails(Code::invalid_argument));
  EXPECT_THAT(
      [&] {
        (void)bench.engine.submit({Read(bench.segment, memory.data, 100, 0),
                                   Write(bench.segment, memory.data + 100, kPage, kPage)});
      },
      Fails(Code::invalid_argument));
  EXPECT_TRUE(all_zero(memory.shadow));
  EXPECT_TRUE(bench.faults->seen().empty());
}

TEST(Staging, AcceleratorMemoryMayBeRegistered) {
  const StagingBench bench;
  const FakeMemory memory = bench.gpu->allocate(kMiB);
  const Registration registration = bench.engine.register_memory(memory.data, kMiB);
  bench.segment.read(memory.data, kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(memory.shadow, bench.file.contents));
}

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

class WaitingForAChunk : public ::testing::TestWithParam<std::string> {};

TEST_P(WaitingForAChunk, ABatchEndsAtItsDeadlineWhileAStalledDeviceHoldsThePool) {
  const StagingBench bench(4 * kMiB, kMiB);
  const Segment segment =
      bench.engine.open(bench.file.path, Mode::read, {.cache = parse_cache(GetParam())});
  EXPECT_TRUE(same_bytes(read_file(bench.file.path), bench.file.contents));  // Now it is cached.
  const FakeMemory first = bench.gpu->allocate(4 * kMiB);
  const FakeMemory second = bench.gpu->allocate(kMiB);
  bench.faults->hold();
  const Batch hog = bench.segment.read(first.data, 4 * kMiB, 0);
  EXPECT_TRUE(bench.faults->await_held());
  const Batch late = segment.read(second.data, kMiB, 0, {.deadline = 5ms});
  EXPECT_TRUE(late.done_within(kPatience));
  bench.faults->release();
  EXPECT_THAT(outcome(late.result(0)), ::testing::AnyOf("timed_out", "ok"));
  hog.wait();
  EXPECT_TRUE(same_bytes(first.shadow, bench.file.contents));
}

INSTANTIATE_TEST_SUITE_P(Staging, WaitingForAChunk, ::testing::Values("bypass", "use"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace headrace::test
