#include <thread>

#include "runtime/pace.hpp"
#include "support/fake_accelerator.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using detail::Pace;

BatchOptions high() { return {.priority = Priority::high}; }

/// Runs a device that has this bandwidth and idle latency, and always more work than its limit.
Pace settled(double bytes_per_ns, std::chrono::nanoseconds latency, bool yielding) {
  Pace pace;
  detail::Clock::time_point now;
  pace.restart(now);
  pace.took_alone(latency);
  for (int parcel = 0; parcel < 20'000; ++parcel) {
    const auto in_flight = static_cast<double>(yielding ? pace.yielding_limit() : pace.limit());
    const double rate = std::min(bytes_per_ns, in_flight / static_cast<double>(latency.count()));
    now += std::chrono::nanoseconds(static_cast<std::int64_t>(Pace::kYieldingParcelBytes / rate));
    pace.held_back();
    pace.moved(Pace::kYieldingParcelBytes, now);
  }
  return pace;
}

TEST(Pace, AWindowFollowsBandwidthAndLatency) {
  EXPECT_EQ(settled(14, 80us, false).limit(), 64 * kMiB);
  EXPECT_NEAR(static_cast<double>(settled(1, 500us, false).limit()), 20e6, 1e5);
  EXPECT_EQ(settled(0.1, 5ms, false).limit(), 8 * kMiB);
  EXPECT_NEAR(static_cast<double>(settled(0.25, 50ms, false).limit()), 50e6, 1e5);
}

TEST(Pace, WorkThatYieldsFindsTheLeastThatKeepsADeviceBusy) {
  EXPECT_NEAR(static_cast<double>(settled(7, 80us, true).yielding_limit()), 1.4e6, 1e4);
  EXPECT_NEAR(static_cast<double>(settled(3, 2ms, true).yielding_limit()), 12e6, 1e5);
}

TEST(Pace, ACallerThatIsSlowDoesNotShrinkIt) {
  Pace pace;
  detail::Clock::time_point now;
  for (int parcel = 0; parcel < 100; ++parcel) pace.moved(kPage, now += 1ms);
  EXPECT_EQ(pace.limit(), 64 * kMiB);
}

std::uint64_t bytes_seen(const Workbench& bench, Op op) {
  std::uint64_t sum = 0;
  for (const auto& slice : bench.faults->seen()) sum += slice.op == op ? slice.extent.length : 0;
  return sum;
}

TEST(Priorities, BulkWritesKeepTheDevicesQueueShortOnlyBesideUrgentReads) {
  for (const bool urgent : {false, true}) {
    const Workbench bench(9 * kMiB);
    const Buffer memory = random_buffer(8 * kMiB, 1);
    const Buffer page(kPage);
    bench.faults->hold();
    const Batch read = bench.segment.read(page.data(), kPage, 8 * kMiB,
                                          {.priority = urgent ? Priority::high : Priority::low});
    const auto start = std::chrono::steady_clock::now();
    const Batch write =
        bench.segment.write(memory.data(), memory.size(), 0, {.priority = Priority::low});
    EXPECT_TRUE(bench.faults->await_held(urgent ? 3 : 5));
    EXPECT_FALSE(write.done_within(kMoment));
    const std::uint64_t in_flight = bytes_seen(bench, Op::write);
    // The device remembers urgent work for two seconds.
    if (std::chrono::steady_clock::now() - start < 1s) {
      EXPECT_EQ(in_flight, urgent ? 512 * kKiB : 8 * kMiB);
    }
    bench.faults->release();
    write.wait();
    const Bytes stored = read_file(bench.file.path);
    EXPECT_TRUE(same_bytes(std::span(stored).first(memory.size()), bytes_of(memory)));
  }
}

TEST(Priorities, LowWorkEndsUnderAnEndlessFloodOfHigh) {
  // Small requests fill a window's slices, and large ones its bytes.
  for (const bool large : {false, true}) {
    const Workbench bench(8 * kMiB);
    const SpacedPages low(bench.segment, Op::read, 512);
    const SpacedPages pages(bench.segment, Op::read, 65);
    const Buffer memory(8 * kMiB);
    const auto flood = [&] {
      return large ? bench.segment.read(memory.data(), memory.size(), 0, high())
                   : bench.engine.submit(pages.requests, high());
    };
    std::vector<Batch> in_flight(32);
    for (Batch& batch : in_flight) batch = flood();
    const Batch batch = bench.engine.submit(low.requests, {.priority = Priority::low});
    for (std::size_t round = 0; !batch.done(); ++round) {
      ASSERT_LT(round, 2000);
      in_flight[round % in_flight.size()].wait();
      in_flight[round % in_flight.size()] = flood();
    }
    EXPECT_TRUE(low.match(bench.file.contents));
  }
}

TEST(Priorities, ThePoolKeepsRoomForUrgentWorkWhileOtherWorkIsStalled) {
  const auto gpu = std::make_shared<FakeAccelerator>();
  const auto faults = std::make_shared<FaultyTransport>(builtin_transport());
  const RandomFile file(4 * kMiB);
  const Engine engine(
      {.staging_bytes = kMiB, .extra_transports = {faults}, .extra_platforms = {gpu}});
  const Segment segment = engine.open(file.path, Mode::read, {.cache = Cache::bypass});
  faults->hold({0, 2 * kMiB});
  std::vector<Batch> stalled(8);
  std::vector<FakeMemory> memories;
  for (Batch& batch : stalled) {
    const FakeMemory memory = memories.emplace_back(gpu->allocate(256 * kKiB));
    // Each thread may have a lane of its own, and each lane a quarter of the 16 chunks.
    std::thread([&] {
      batch = segment.read(memory.data, 256 * kKiB, 0, {.priority = Priority::low});
    }).join();
  }
  EXPECT_TRUE(faults->await_held(4));

  const FakeMemory urgent = gpu->allocate(kMiB);
  EXPECT_TRUE(segment.read(urgent.data, kMiB, 3 * kMiB, high()).done_within(kPatience));
  faults->release();
  EXPECT_TRUE(same_bytes(urgent.shadow, file.at(3 * kMiB, kMiB)));
  for (const Batch& batch : stalled) batch.wait();
  for (const FakeMemory& memory : memories)
    EXPECT_TRUE(same_bytes(memory.shadow, file.at(0, 256 * kKiB)));
}

}  // namespace
}  // namespace headrace::test
