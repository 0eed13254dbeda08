#include <algorithm>
#include <random>
#include <thread>

#include "staging/staging_bench.hpp"

namespace headrace::test {
namespace {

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
  threads.reserve(6);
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

}  // namespace
}  // namespace headrace::test
