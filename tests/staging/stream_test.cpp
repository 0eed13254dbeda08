#include <future>

#include "staging/staging_bench.hpp"

namespace headrace::test {
namespace {

constexpr std::uint64_t kBytes = 200'000;

class Streams : public ::testing::Test {
 protected:
  /// On every route: a stalled kernel fills `memory`, and a write on `named` must store that.
  void expect_write_follows(const FakeMemory& memory, Stream producer,
                            std::optional<Stream> named) {
    std::uint64_t seed = 10;
    for (const Cache cache : {Cache::bypass, Cache::use}) {
      const Segment segment =
          bench_.engine.open(bench_.file.path, Mode::read_write, {.cache = cache});
      for (const std::uint64_t length : {kPage, kBytes}) {
        const Bytes produced = random_bytes(length, ++seed);
        gpu_.block(producer);
        gpu_.launch(producer, [&] { std::memcpy(memory.shadow.data(), produced.data(), length); });
        const Batch batch = segment.write(memory.data, length, 0, {.stream = named});
        EXPECT_FALSE(batch.done_within(kMoment));
        gpu_.unblock(producer);
        batch.wait();
        const Bytes stored = read_file(bench_.file.path);
        EXPECT_TRUE(same_bytes(std::span(stored).first(length), produced));
        gpu_.synchronize(producer);
      }
    }
  }

  /// What a kernel that is launched now finds in the memory, once copies may run.
  Bytes seen_by_kernel(const FakeMemory& memory) {
    Bytes seen(memory.shadow.size());
    gpu_.launch(stream_, [&] { std::memcpy(seen.data(), memory.shadow.data(), seen.size()); });
    std::this_thread::sleep_for(kMoment);
    gpu_.hold_copies(false);
    gpu_.synchronize(stream_);
    return seen;
  }

  StagingBench bench_{4 * kMiB, 2 * kMiB};
  FakeAccelerator& gpu_ = *bench_.gpu;
  Stream stream_ = gpu_.make_stream();
  FakeMemory memory_ = gpu_.allocate(kBytes);
};

TEST_F(Streams, AWriteFollowsTheWorkOnItsStream) {
  expect_write_follows(memory_, stream_, stream_);
}

TEST_F(Streams, WithNoStreamAWriteFollowsTheDefaultStream) {
  expect_write_follows(memory_, Stream{}, std::nullopt);
}

TEST_F(Streams, AWriteFromHostMemoryFollowsItsStreamToo) {
  const Buffer host(kBytes);
  expect_write_follows({host.data(), bytes_of(host)}, stream_, stream_);
}

TEST_F(Streams, AWriteFollowsAStreamOfAnotherDevice) {
  const Stream other = gpu_.make_stream(1);
  expect_write_follows(memory_, other, other);
}

TEST_F(Streams, ABatchFollowsEachOfItsStreams) {
  const std::vector<Stream> more = {gpu_.make_stream(1), Stream{}};
  for (const Stream producer : {stream_, more[0], more[1]}) {
    gpu_.block(producer);
    gpu_.launch(producer, [&] { memory_.shadow[0] = ~memory_.shadow[0]; });
    const Batch batch =
        bench_.segment.write(memory_.data, kBytes, 0, {.stream = stream_, .more_streams = more});
    EXPECT_FALSE(batch.enqueued_within(kMoment));
    gpu_.unblock(producer);
    EXPECT_TRUE(batch.enqueued_within(kPatience));
    batch.wait();
    const Bytes stored = read_file(bench_.file.path);
    EXPECT_TRUE(same_bytes(std::span(stored).first(kBytes), memory_.shadow));
  }
}

TEST_F(Streams, AReadDoesNotOverwriteWhatAnEarlierKernelStillUses) {
  const Buffer host(kBytes);
  for (const FakeMemory& memory : {memory_, FakeMemory{host.data(), bytes_of(host)}}) {
    gpu_.block(stream_);
    gpu_.launch(stream_, [&] { EXPECT_TRUE(all_zero(memory.shadow)); });
    const Batch batch = bench_.segment.read(memory.data, kBytes, 0, {.stream = stream_});
    EXPECT_FALSE(batch.done_within(kMoment));
    gpu_.unblock(stream_);
    batch.wait();
    EXPECT_TRUE(same_bytes(memory.shadow, bench_.file.at(0, kBytes)));
  }
}

TEST_F(Streams, WorkThatIsLaunchedAfterTheSubmitIsNotWaitedFor) {
  std::promise<void> stalled_again;
  gpu_.block(stream_);
  const Batch batch = bench_.segment.read(memory_.data, kBytes, 0, {.stream = stream_});
  gpu_.launch(stream_, [&] {
    gpu_.block(stream_);
    stalled_again.set_value();
  });
  gpu_.unblock(stream_);
  stalled_again.get_future().wait();
  EXPECT_TRUE(batch.done_within(kPatience));
  gpu_.unblock(stream_);
  gpu_.synchronize(stream_);
  batch.wait();
  EXPECT_TRUE(same_bytes(memory_.shadow, bench_.file.at(0, kBytes)));
}

TEST_F(Streams, HostMemoryAndNamedStreamsDoNotWaitForTheDefaultStream) {
  const Buffer host(kBytes);
  gpu_.block(Stream{});
  const Batch to_host = bench_.segment.read(host.data(), kBytes, 0);
  const Batch named = bench_.segment.read(memory_.data, kBytes, 0, {.stream = stream_});
  EXPECT_TRUE(to_host.done_within(kPatience));
  EXPECT_TRUE(named.done_within(kPatience));
  gpu_.unblock(Stream{});
  EXPECT_TRUE(same_bytes(bytes_of(host), bench_.file.at(0, kBytes)));
  EXPECT_TRUE(same_bytes(memory_.shadow, bench_.file.at(0, kBytes)));
}

TEST_F(Streams, ABlockedStreamTakesNoChunkAndHoldsUpNoOtherBatch) {
  const FakeMemory large = gpu_.allocate(4 * kMiB);
  gpu_.block(stream_);
  const Batch blocked =
      bench_.segment.read(large.data, 4 * kMiB, 0, {.priority = Priority::high, .stream = stream_});
  EXPECT_FALSE(blocked.done_within(kMoment));
  EXPECT_EQ(gpu_.counts().peak_pinned_bytes, 0U);
  EXPECT_TRUE(bench_.faults->seen().empty());
  EXPECT_TRUE(bench_.works());

  const Stream other = gpu_.make_stream();
  gpu_.block(other);
  const Batch later = bench_.segment.read(memory_.data, kBytes, 0, {.stream = other});
  gpu_.unblock(other);
  EXPECT_TRUE(later.done_within(kPatience));

  gpu_.unblock(stream_);
  blocked.wait();
  EXPECT_TRUE(same_bytes(large.shadow, bench_.file.contents));
}

TEST_F(Streams, CancelAndDeadlineEndABatchWhoseStreamIsStillBlocked) {
  gpu_.block(stream_);
  const Batch canceled = bench_.segment.write(memory_.data, kBytes, 0, {.stream = stream_});
  const Batch late =
      bench_.segment.read(memory_.data, kBytes, 0, {.deadline = 5ms, .stream = stream_});
  EXPECT_TRUE(late.done_within(kPatience));
  canceled.cancel();
  EXPECT_TRUE(canceled.done_within(kPatience));
  gpu_.unblock(stream_);
  EXPECT_EQ(outcome(canceled.result(0)), "canceled");
  EXPECT_EQ(outcome(late.result(0)), "timed_out");
  bench_.engine.close();
  EXPECT_TRUE(all_zero(memory_.shadow));
  EXPECT_TRUE(same_bytes(read_file(bench_.file.path), bench_.file.contents));
}

TEST_F(Streams, AStreamThatCannotBeWaitedForIsRefusedAndNothingStarts) {
  gpu_.begin_capture(stream_);
  EXPECT_THAT([&] { (void)bench_.segment.write(memory_.data, kBytes, 0, {.stream = stream_}); },
              Fails(Code::invalid_argument, "capturing"));
  bench_.engine.close();
  EXPECT_TRUE(same_bytes(read_file(bench_.file.path), bench_.file.contents));
}

TEST_F(Streams, WaitOnAStreamReturnsBeforeTheCopyRunsAndOrdersTheStreamBehindIt) {
  for (const Cache cache : {Cache::bypass, Cache::use}) {
    const Segment segment = bench_.engine.open(bench_.file.path, Mode::read, {.cache = cache});
    const FakeMemory memory = gpu_.allocate(kBytes);
    gpu_.hold_copies(true);
    const Batch batch = segment.read(memory.data, kBytes, 0);
    batch.wait(stream_);
    EXPECT_FALSE(batch.done());
    EXPECT_TRUE(same_bytes(seen_by_kernel(memory), bench_.file.at(0, kBytes)));
  }
}

TEST_F(Streams, WaitOnAStreamCoversATransferLargerThanThePoolAndItsHostRequests) {
  const FakeMemory large = gpu_.allocate(3 * kMiB, 1);
  const Buffer host(kMiB);
  bench_.faults->hold({3 * kMiB});
  const Batch batch = bench_.engine.submit({Read(bench_.segment, large.data, 3 * kMiB, 0),
                                            Read(bench_.segment, host.data(), kMiB, 3 * kMiB)});
  auto waiting = std::async(std::launch::async, [&] { batch.wait(stream_); });
  EXPECT_EQ(waiting.wait_for(kMoment), std::future_status::timeout);
  bench_.faults->release();
  waiting.get();
  EXPECT_TRUE(same_bytes(bytes_of(host), bench_.file.at(3 * kMiB, kMiB)));
  EXPECT_TRUE(same_bytes(seen_by_kernel(large), bench_.file.at(0, 3 * kMiB)));
}

TEST_F(Streams, WaitOnAStreamWaitsForAWriteToBeStored) {
  bench_.faults->hold();
  const Batch batch = bench_.segment.write(memory_.data, kPage, 0);
  auto waiting = std::async(std::launch::async, [&] { batch.wait(stream_); });
  EXPECT_EQ(waiting.wait_for(kMoment), std::future_status::timeout);
  bench_.faults->release();
  waiting.get();
  const Bytes stored = read_file(bench_.file.path);
  EXPECT_TRUE(all_zero(std::span(stored).first(kPage)));
}

TEST_F(Streams, WaitOnAStreamThrowsAFailure) {
  bench_.faults->fail(EIO);
  const Batch batch = bench_.segment.read(memory_.data, kBytes, 0);
  EXPECT_THAT([&] { batch.wait(stream_); }, Fails(Code::io, bench_.file.path));
  EXPECT_TRUE(batch.done());
}

}  // namespace
}  // namespace headrace::test
