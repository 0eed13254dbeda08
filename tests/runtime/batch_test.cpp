// The ways to learn that a batch has ended, and to end it early.

#include <poll.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/workbench.hpp"

namespace headrace::test {
namespace {

bool readable(int fd, std::chrono::milliseconds timeout = 0ms) {
  pollfd wanted{fd, POLLIN, 0};
  return ::poll(&wanted, 1, static_cast<int>(timeout.count())) == 1 && wanted.revents == POLLIN;
}

/// The runtime submits a small batch on the caller's thread, and hands a large one over.
class HeldBatch : public ::testing::TestWithParam<std::uint64_t> {
 protected:
  Batch submit(const BatchOptions& options = {}) {
    bench_.faults->hold();
    Batch batch = bench_.engine.submit(pages_.requests, options);
    EXPECT_TRUE(bench_.faults->await_held());
    return batch;
  }
  void release() const { bench_.faults->release(); }
  ::testing::AssertionResult arrived() const { return pages_.match(bench_.file.contents); }

  /// `action` must block while the slices are held, and find the data in place when it returns.
  void expect_to_wait(const std::function<void()>& action) {
    auto waiting = std::async(std::launch::async, [&] {
      action();
      EXPECT_TRUE(arrived());
    });
    EXPECT_EQ(waiting.wait_for(kMoment), std::future_status::timeout);
    release();
  }

  Workbench bench_;
  SpacedPages pages_{bench_.segment, Op::read, GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Of, HeldBatch, ::testing::Values(1, 128),
                         ::testing::PrintToStringParamName());

TEST_P(HeldBatch, ATimedWaitThrowsAndTheBatchGoesOn) {
  const Batch batch = submit();
  EXPECT_FALSE(batch.done());
  EXPECT_FALSE(batch.done_within(-1s));
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT([&] { batch.wait(10ms); }, Fails(Code::timed_out));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 10ms);
  expect_to_wait([&] { batch.wait(std::chrono::nanoseconds::max()); });
  EXPECT_EQ(count_outcomes(batch, "ok"), GetParam());
}

TEST_P(HeldBatch, PollingAloneSeesTheEnd) {
  const Batch batch = submit();
  expect_to_wait([&] { EXPECT_TRUE(eventually([&] { return batch.done(); })); });
}

TEST_P(HeldBatch, ManyThreadsMayWaitInDifferentWays) {
  const Batch batch = submit();
  expect_to_wait([&] {
    const std::jthread first([&] { batch.wait(); });
    const std::jthread second([&] { EXPECT_TRUE(batch.done_within(kPatience)); });
    const std::jthread third([&] { EXPECT_TRUE(readable(batch.fd(), kPatience)); });
    EXPECT_EQ(batch.results().size(), GetParam());
  });
}

TEST_P(HeldBatch, TheDescriptorIsReadableFromTheEndOn) {
  const Batch batch = submit();
  const int fd = batch.fd();
  expect_to_wait([&] { EXPECT_TRUE(readable(fd, kPatience)); });
  EXPECT_TRUE(batch.done());
  EXPECT_EQ(batch.fd(), fd);
  EXPECT_TRUE(readable(fd));
}

TEST_P(HeldBatch, EachCallbackRunsOnceAfterTheEndWithNobodyWaiting) {
  const Batch batch = submit();
  std::atomic<int> calls = 0;
  const auto callback = [&, caller = std::this_thread::get_id()] {
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_TRUE(batch.done());
    ++calls;
  };
  batch.on_done(callback);
  batch.on_done(callback);
  expect_to_wait([&] { EXPECT_TRUE(eventually([&] { return calls == 2; })); });
  batch.on_done(callback);
  bench_.engine.close();
  EXPECT_EQ(calls, 3);
}

TEST_P(HeldBatch, ADetachedBatchFinishesAndThenLetsGoOfWhatItKeepsAlive) {
  std::promise<void> freed;
  Batch batch = submit({.keep_alive = std::shared_ptr<const void>(
                            &freed, [](std::promise<void>* promise) { promise->set_value(); })});
  batch.detach();
  EXPECT_EQ(batch.size(), 0U);
  expect_to_wait([&] { freed.get_future().wait(); });
  bench_.engine.close();
}

TEST_P(HeldBatch, KeepAliveLastsAsLongAsTheHandle) {
  const auto owner = std::make_shared<int>();
  Batch batch = submit({.keep_alive = owner});
  expect_to_wait([&] { batch.wait(); });
  EXPECT_GT(owner.use_count(), 1);
  batch = {};
  EXPECT_TRUE(eventually([&] { return owner.use_count() == 1; }));
}

TEST_P(HeldBatch, DroppingItWaits) {
  auto batch = std::make_unique<Batch>(submit());
  expect_to_wait([&] { batch.reset(); });
}

TEST_P(HeldBatch, AssigningOverItWaits) {
  Batch batch = submit();
  expect_to_wait([&] { batch = {}; });
}

TEST_P(HeldBatch, DroppingItsSegmentWaitsAndTheResultsRemain) {
  const Batch batch = submit();
  expect_to_wait([&] { const Segment dropped = std::move(bench_.segment); });
  EXPECT_EQ(count_outcomes(batch, "ok"), GetParam());
}

TEST_P(HeldBatch, DroppingItsEngineWaitsAndTheBatchOutlivesIt) {
  const Batch batch = submit();
  bool called = false;
  batch.on_done([&] { called = true; });
  expect_to_wait([&] { const Engine dropped = std::move(bench_.engine); });
  EXPECT_TRUE(called);
  EXPECT_THAT([&] { (void)bench_.segment.read(pages_.memory.data(), 1, 0); },
              Fails(Code::invalid_argument));

  batch.cancel();
  EXPECT_EQ(count_outcomes(batch, "ok"), GetParam());
  EXPECT_EQ(batch.result(0).transport, "faulty");
  EXPECT_TRUE(readable(batch.fd()));
  std::thread::id thread;
  batch.on_done([&] { thread = std::this_thread::get_id(); });
  EXPECT_EQ(thread, std::this_thread::get_id());
}

TEST_P(HeldBatch, ShrinkingItsFileWaits) {
  const Batch batch = submit();
  expect_to_wait([&] { bench_.segment.resize(0); });
  EXPECT_EQ(std::filesystem::file_size(bench_.file.path), 0U);
}

TEST_P(HeldBatch, ACancelDoesNotEndItWhileTheDeviceHasItsMemory) {
  const Batch batch = submit();
  batch.cancel();
  EXPECT_FALSE(batch.done_within(kMoment));
  release();
  EXPECT_EQ(count_outcomes(batch, "ok") + count_outcomes(batch, "canceled"), GetParam());
}

TEST_P(HeldBatch, ADeadlineDoesNotEndItWhileTheDeviceHasItsMemory) {
  bench_.faults->hold();
  const Batch batch = bench_.engine.submit(pages_.requests, {.deadline = kMoment});
  // On a slow machine the deadline may pass before anything is sent.
  const bool done = batch.done_within(2 * kMoment);
  EXPECT_TRUE(!done || bench_.faults->seen().empty());
  release();
  EXPECT_EQ(count_outcomes(batch, "ok") + count_outcomes(batch, "timed_out"), GetParam());
}

TEST(Batch, AnEmptyOneHasEnded) {
  const Workbench bench;
  const auto expect_ended = [](const Batch& batch) {
    EXPECT_TRUE(batch.done());
    batch.cancel();
    batch.wait();
    batch.wait(0s);
    EXPECT_TRUE(batch.results().empty());
    std::atomic<bool> called = false;
    batch.on_done([&] { called = true; });
    EXPECT_TRUE(eventually([&] { return called.load(); }));
    EXPECT_TRUE(readable(batch.fd()));
    EXPECT_THROW((void)batch.result(0), Error);
  };
  expect_ended(Batch());
  expect_ended(bench.engine.submit(std::span<const Request>()));
  expect_ended(bench.segment.readv(nullptr, 0, {}));
}

TEST(Callback, MaySubmitAndWait) {
  const Workbench bench;
  const Buffer memory(kMiB);
  std::promise<void> finished;
  const Batch first = bench.segment.read(memory.data(), kPage, 0);
  first.on_done([&] {
    first.wait();
    bench.segment.read(memory.data() + kPage, kMiB - kPage, kPage).wait();
    finished.set_value();
  });
  finished.get_future().wait();
  EXPECT_TRUE(same_bytes(bytes_of(memory), bench.file.contents));
  bench.engine.close();
}

TEST(Callback, MayDestroyItsBatchSegmentAndEngine) {
  auto bench = std::make_unique<Workbench>();
  const auto faults = bench->faults;
  const Bytes contents = bench->file.contents;
  const Buffer memory(kMiB);
  faults->hold();
  auto batch = std::make_unique<Batch>(bench->segment.read(memory.data(), kMiB, 0));
  std::atomic<int> calls = 0;
  batch->on_done([&] {
    batch.reset();
    bench.reset();
    ++calls;
  });
  batch->on_done([&] { ++calls; });
  faults->release();
  EXPECT_TRUE(eventually([&] { return calls == 2; }));
  EXPECT_TRUE(same_bytes(bytes_of(memory), contents));
  EXPECT_TRUE(eventually([&] { return faults.use_count() == 1; })) << "the engine was leaked";
}

TEST(Callback, RunOneAtATimeAndASlowOneHoldsUpNoTransfer) {
  const Workbench bench;
  const SpacedPages pages(bench.segment, Op::read, 64);
  std::promise<void> go;
  std::atomic<std::size_t> started = 0;
  for (const Request& request : pages.requests) {
    const Batch batch = bench.engine.submit({request});
    batch.on_done([&] {
      if (++started == 1) go.get_future().wait();
    });
  }
  EXPECT_TRUE(pages.match(bench.file.contents));
  EXPECT_LE(started, 1U);
  go.set_value();
  bench.engine.close();
  EXPECT_EQ(started, pages.requests.size());
}

}  // namespace
}  // namespace headrace::test
