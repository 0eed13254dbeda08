// What happens to requests that have to queue.

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <random>
#include <thread>

#include "support/workbench.hpp"

// The sanitizers replace malloc, and count for themselves.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace headrace::test {
namespace {

/// More slices than the runtime lets one device have in one direction.
constexpr std::uint64_t kOverfull = 512;
constexpr std::uint64_t kWindow = 256;
constexpr std::uint64_t kSpan = 2 * kOverfull * kPage;

std::size_t heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return __sanitizer_get_current_allocated_bytes();
  }
  const auto heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/// A batch that is stalled on the device and fills the window of its direction.
struct Jam {
  explicit Jam(const Workbench& bench, Op op = Op::read, const BatchOptions& options = {})
      : faults(*bench.faults), pages(bench.segment, op, kOverfull) {
    faults.hold({0, kSpan});
    batch = bench.engine.submit(pages.requests, options);
    EXPECT_TRUE(faults.await_held(kWindow));
  }
  ~Jam() { faults.release(); }

  FaultyTransport& faults;
  SpacedPages pages;
  Batch batch;
};

/// Confines this thread, and those that it starts, to the CPU that it is on.
struct OnOneCpu {
  OnOneCpu() {
    ::sched_getaffinity(0, sizeof before, &before);
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ::sched_setaffinity(0, sizeof one, &one);
  }
  ~OnOneCpu() { ::sched_setaffinity(0, sizeof before, &before); }

  cpu_set_t before{};
};

TEST(Schedule, CancelDropsWhatWasNotSentAndEachResultTellsTheTruth) {
  const Workbench bench(kSpan);
  const Jam jam(bench);
  jam.batch.cancel();
  bench.faults->release();
  EXPECT_THAT([&] { jam.batch.wait(); }, Fails(Code::canceled));
  EXPECT_EQ(bench.faults->seen().size(), kWindow);
  EXPECT_EQ(count_outcomes(jam.batch, "canceled"), kOverfull - kWindow);
  for (std::size_t i = 0; i < kOverfull; ++i) {
    const Result result = jam.batch.result(i);
    EXPECT_EQ(result.bytes, result.ok() ? kPage : 0);
    EXPECT_TRUE(result.ok() ? same_bytes(jam.pages.page(i), bench.file.at(2 * i * kPage, kPage))
                            : all_zero(jam.pages.page(i)));
  }
}

TEST(Schedule, AQueuedBatchIsCanceledOrTimesOutWhileTheDeviceIsStalled) {
  const Workbench bench(2 * kSpan);
  const Jam jam(bench, Op::write);
  const SpacedPages pages(bench.segment, Op::write, kOverfull, kSpan);
  const Batch canceled = bench.engine.submit(pages.requests);
  const Batch late = bench.engine.submit(pages.requests, {.deadline = 5ms});
  std::atomic<bool> ended_unwatched = false;
  late.on_done([&] { ended_unwatched = true; });
  EXPECT_TRUE(eventually([&] { return ended_unwatched.load(); }));
  canceled.cancel();
  EXPECT_TRUE(canceled.done_within(kPatience));
  bench.faults->release();

  EXPECT_EQ(count_outcomes(canceled, "canceled"), kOverfull);
  EXPECT_EQ(count_outcomes(late, "timed_out"), kOverfull);
  jam.batch.wait();
  const Bytes stored = read_file(bench.file.path);
  EXPECT_TRUE(jam.pages.match(stored));
  EXPECT_TRUE(same_bytes(std::span(stored).last(kSpan), bench.file.at(kSpan, kSpan)));
}

TEST(Schedule, ADeadlineThatPassesDuringTheSubmitStillEndsAQueuedBatch) {
  // On one CPU the engine's threads interrupt the submit, and run to their end before it goes on.
  const OnOneCpu pinned;
  const Workbench bench(2 * kSpan);
  const Jam jam(bench);
  const SpacedPages pages(bench.segment, Op::read, 100, kSpan);
  for (int round = 0; round < 400; ++round) {
    const Batch batch = bench.engine.submit(pages.requests, {.deadline = 1ns + round * 100ns});
    const bool ended = batch.done_within(kPatience);
    if (!ended) bench.faults->release();
    ASSERT_TRUE(ended) << "round " << round;
  }
  EXPECT_TRUE(all_zero(bytes_of(pages.memory)));
}

TEST(Schedule, ADeadlineThatHasPassedSendsNothingAndADistantOneIsHarmless) {
  const Workbench bench;
  for (const std::uint64_t count : {1, 128}) {
    const SpacedPages zeros(bench.segment, Op::write, count);
    for (const auto deadline : {0ns, -1ns, std::chrono::nanoseconds::min()}) {
      const Batch batch = bench.engine.submit(zeros.requests, {.deadline = deadline});
      EXPECT_EQ(count_outcomes(batch, "timed_out"), count);
    }
    const SpacedPages pages(bench.segment, Op::read, count);
    bench.engine.submit(pages.requests, {.deadline = std::chrono::nanoseconds::max()}).wait();
    EXPECT_TRUE(pages.match(bench.file.contents));
  }
}

TEST(Schedule, QueuedSlicesAreSentInOrderOfPriority) {
  const Workbench bench(3 * kSpan);
  const Jam low(bench, Op::read, {.priority = Priority::low});
  const SpacedPages normal(bench.segment, Op::read, kOverfull, kSpan);
  const SpacedPages high(bench.segment, Op::read, kOverfull, 2 * kSpan);
  const Batch second = bench.engine.submit(normal.requests);
  const Batch third = bench.engine.submit(high.requests, {.priority = Priority::high});
  bench.faults->release();
  for (const Batch* batch : {&low.batch, &second, &third}) batch->wait();
  for (const auto* pages : {&low.pages, &normal, &high}) {
    EXPECT_TRUE(pages->match(bench.file.contents));
  }

  // A lower priority gets a turn now and then, so that it cannot starve.
  std::array<std::uint64_t, 3> sent{0, 0, 0};
  for (const auto& slice : bench.faults->seen()) {
    const std::uint64_t level = slice.extent.offset / kSpan;
    if (++sent.at(level) < kOverfull) continue;
    if (level == 2) {
      EXPECT_LE(sent[1], kOverfull / 4);
    }
    if (level != 0) {
      EXPECT_LE(sent[0], kWindow + kOverfull / 4);
    }
  }
}

TEST(Schedule, StalledWritesDoNotTakeTheSlotsOfReads) {
  const Workbench bench(2 * kSpan);
  const Jam writes(bench, Op::write);
  const SpacedPages pages(bench.segment, Op::read, kOverfull, kSpan);
  bench.engine.submit(pages.requests).wait();
  EXPECT_TRUE(pages.match(bench.file.contents));
}

TEST(Schedule, NeighboursAreMergedAndLargeRequestsAreCut) {
  const Workbench bench(4 * kMiB);
  const Buffer memory(4 * kMiB);
  SpacedPages pages(bench.segment, Op::read, 128);
  for (std::size_t i = 0; i < 128; ++i) pages.requests[i].offset = (127 - i) * kPage;
  std::reverse(pages.requests.begin(), pages.requests.end());
  bench.engine.submit(pages.requests).wait();
  EXPECT_LE(bench.faults->seen().size(), 8U);

  bench.segment.read(memory.data(), 4 * kMiB, 0).wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory), bench.file.contents));
  for (const auto& slice : bench.faults->seen()) EXPECT_LE(slice.extent.length, 2 * kMiB);
}

TEST(Schedule, AMillionRequestsQueueInLittleMemoryAndAllFinish) {
  constexpr std::uint64_t kCount = 1'000'000;
  constexpr std::uint64_t kLength = 4;
  const Workbench bench(kCount * kLength);
  const Buffer memory(kCount * kLength);
  std::vector<Request> requests;
  requests.reserve(kCount);
  for (std::uint64_t at = 0; at < memory.size(); at += kLength) {
    requests.push_back(Read(bench.segment, memory.data() + at, kLength, at));
  }
  bench.faults->hold();
  const std::size_t before = heap_bytes();
  const Batch batch = bench.engine.submit(requests);
  EXPECT_TRUE(bench.faults->await_held());
  EXPECT_FALSE(batch.done_within(kMoment));
  EXPECT_LE(heap_bytes(), before + 128 * kCount);
  bench.faults->release();
  batch.wait();
  EXPECT_EQ(batch.size(), kCount);
  EXPECT_EQ(batch.result(kCount - 1).bytes, kLength);
  EXPECT_TRUE(same_bytes(bytes_of(memory), bench.file.contents));
}

/// One thread's random steps within its own share of a segment.
void churn(const Segment& segment, std::uint64_t start, std::uint64_t share, unsigned seed) {
  std::mt19937 random(seed);
  const Buffer source = random_buffer(share, seed);
  const Buffer target(share);
  for (int step = 0; step < 40; ++step) {
    const std::uint64_t unit = step % 2 == 0 ? kPage : 1;
    const std::uint64_t length = (1 + random() % (share / 2 / unit)) * unit;
    const std::uint64_t offset = start + random() % (share / 2 / unit) * unit;
    const auto written = bytes_of(source).subspan(random() % (share / 2 / unit) * unit, length);
    const BatchOptions options{.priority = static_cast<Priority>(random() % 3)};
    segment.write(written.data(), length, offset, options).wait();
    const Batch batch = segment.read(target.data(), length, offset, options);
    const bool cancel = random() % 4 == 0;
    if (cancel) batch.cancel();
    if (random() % 2 == 0) batch.on_done([] {});
    if (cancel && outcome(batch.result(0)) == "canceled") continue;
    batch.wait();
    ASSERT_TRUE(same_bytes(bytes_of(target).first(length), written));
  }
}

TEST(Schedule, ManyThreadsShareOneEngine) {
  constexpr unsigned kThreads = 8;
  constexpr std::uint64_t kShare = 128 * kKiB;
  const RandomFile file(kThreads * kShare);
  for (const auto& transport : builtin_transports()) {
    if (!transport->platform().empty() || transport->probe()) continue;
    const Engine engine({.transports = {std::string(transport->name())}});
    const Segment shared = engine.open(file.path, Mode::read_write, {.cache = Cache::bypass});
    std::vector<std::jthread> threads;
    for (unsigned i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        const Segment own = engine.open(file.path, Mode::read_write, {.cache = Cache::bypass});
        churn(i % 2 == 0 ? shared : own, i * kShare, kShare, i);
      });
    }
  }
}

TEST(Schedule, ClosingRacesSafelyWithThreadsThatSubmit) {
  for (int round = 0; round < 10; ++round) {
    const Workbench bench;
    std::atomic<int> finished = 0;
    const auto read_until_closed = [&](std::uint64_t count) {
      const SpacedPages pages(bench.segment, Op::read, count);
      for (;; ++finished) {
        bench.engine.submit(pages.requests).wait();
        EXPECT_TRUE(pages.match(bench.file.contents));
      }
    };
    std::vector<std::jthread> threads;
    for (const std::uint64_t count : {1, 2, 100}) {
      threads.emplace_back([&, count] {
        EXPECT_THAT([&] { read_until_closed(count); }, Fails(Code::invalid_argument));
      });
    }
    EXPECT_TRUE(eventually([&] { return finished > round; }));
    if (round % 2 == 0) threads.emplace_back([&] { bench.segment.close(); });
    bench.engine.close();
  }
}

}  // namespace
}  // namespace headrace::test
