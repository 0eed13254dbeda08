// Media errors, and I/O that does not come back.

#include <fmt/core.h>

#include <future>
#include <list>

#include "vm/drive.hpp"

namespace headrace::test {
namespace {

using ::testing::Values;

/// Ends a stall before the batches that wait for it are destroyed, whatever happens.
class Stalled {
 public:
  explicit Stalled(const Mapping& gate) : gate_(gate) { gate_.stall(); }
  Stalled(const Stalled&) = delete;
  Stalled& operator=(const Stalled&) = delete;
  ~Stalled() { EXPECT_NO_THROW(gate_.resume()); }

 private:
  const Mapping& gate_;
};

/// A disk whose first 2 MiB are NVMe with an unreadable sector, and whose rest can be stalled.
class Stall : public DriveTest {
 protected:
  /// Where the sector is in the drive, and where the part that stalls begins.
  static std::uint64_t bad() { return slow() - kMiB / 2; }
  static std::uint64_t slow() { return way() == Way::fabric_partition ? kMiB : 2 * kMiB; }

  Mapping gate_{"gate", fmt::format("0 4096 linear {} 0", small_disk())};
  Mapping disk_{"faulty", fmt::format("0 4096 linear {} 0\n4096 4096 linear {} 0",
                                      guest_drive("bad-sector"), gate_.node())};
  Drive drive_{disk_.node(), way()};
};

TEST_P(Stall, AMediaErrorSurvivesAStalledSliceAndSparesItsNeighbours) {
  const Segment segment = open_writable(drive_);
  const Buffer memory(drive_.size());
  const auto read = [&](std::uint64_t at, std::uint64_t length) {
    return Read(segment, memory.data() + at, length, at);
  };
  const auto arrived = [&](const Request& request) {
    return same_bytes(bytes_of(memory).subspan(request.offset, request.length),
                      drive_.expected(request.offset, request.length));
  };
  // The first three are merged into one slice, and the last stalls. `both` has each kind of part.
  const std::vector<Request> requests{read(bad() - kPage, kPage), read(bad(), kPage),
                                      read(bad() + kPage, kPage), read(slow() + 600001, 5000)};
  const Buffer wide(kMiB);
  Batch batch;
  Batch both;
  {
    const Stalled stalled(gate_);
    batch = engine_.submit(requests);
    both = segment.read(wide.data(), kMiB, bad());
    EXPECT_THAT([&] { batch.wait(100ms); }, Fails(Code::timed_out));
    drive_.scribble(segment, 9, 9000).wait(kPatience);
    EXPECT_TRUE(drive_.reads_right(segment, 0, bad()));
    EXPECT_FALSE(batch.done());
  }
  EXPECT_THAT([&] { both.wait(); }, Fails(Code::io, drive_.name()));
  EXPECT_THAT([&] { batch.wait(); }, Fails(Code::io, fmt::format("offset {}", bad())));
  const Result failed = batch.result(1);
  ASSERT_FALSE(failed.ok());
  EXPECT_NE(failed.error->system_errno(), 0);
  EXPECT_EQ(failed.bytes, 0);
  for (const std::size_t index : {0, 2, 3}) {
    EXPECT_EQ(outcome(batch.result(index)), "ok");
    EXPECT_TRUE(arrived(requests[index]));
  }

  // The rest of that sector is unknown, so a part of it cannot be written.
  EXPECT_THAT([&] { segment.write(wide.data(), 10, bad() + 1).wait(); }, Fails(Code::io));
  EXPECT_TRUE(drive_.reads_right(segment, bad() + 512, drive_.size() - bad() - 512));
}

TEST_P(Stall, ACanceledReadEndsOnlyWhenTheDeviceLetsGo) {
  const Segment segment = open_writable(drive_);
  const Buffer memory(kMiB);
  Batch batch;
  {
    const Stalled stalled(gate_);
    batch = segment.read(memory.data(), kMiB, slow());
    EXPECT_FALSE(batch.done_within(300ms));
    batch.cancel();
    if (batch.done_within(100ms)) {  // It had not been sent, so nothing may land.
      EXPECT_EQ(outcome(batch.result(0)), "canceled");
    }
  }
  const Result result = batch.result(0);
  EXPECT_TRUE(drive_.reads_right(segment, slow(), kMiB));
  EXPECT_TRUE(result.ok() ? same_bytes(bytes_of(memory), drive_.expected(slow(), kMiB))
                          : all_zero(bytes_of(memory)));
}

TEST_P(Stall, HoldsUpNeitherTheCallerNorAnotherDrive) {
  constexpr std::uint64_t kThreads = 8;
  constexpr std::uint64_t kEach = 24;
  Drive healthy(guest_drive("spare-2"), Way::whole);
  EngineOptions options = engine_options();
  options.staging_bytes = 2 * kMiB;
  const Engine engine(options);
  const Segment segment = engine.open(drive_.name(), Mode::read_write, {.overwrite = true});
  const Buffer memory(kThreads * kEach * kPage);

  // Each request is unaligned, and so needs a chunk of the pool, which has 32.
  const auto flood = [&](std::uint64_t thread) {
    std::list<Batch> batches;
    for (std::uint64_t i = thread * kEach; i < (thread + 1) * kEach; ++i) {
      const std::uint64_t at = slow() + i * kPage + 1;
      batches.push_back(drive_.scribble(segment, at, 100));
      batches.push_back(segment.read(memory.data() + i * kPage, 100, at + 2048));
    }
    return batches;
  };
  std::vector<std::future<std::list<Batch>>> floods;
  std::future<void> elsewhere;
  {
    const Stalled stalled(gate_);
    for (std::uint64_t i = 0; i < kThreads; ++i)
      floods.push_back(std::async(std::launch::async, flood, i));
    for (const auto& each : floods) ASSERT_EQ(each.wait_for(10s), std::future_status::ready);
    elsewhere = std::async(std::launch::async, [&] {
      const Segment other = engine.open(healthy.name(), Mode::read_write, {.overwrite = true});
      healthy.scribble(other, 1, 300000).wait();
      EXPECT_TRUE(healthy.reads_right(other, 3, 400000));
    });
    EXPECT_EQ(elsewhere.wait_for(10s), std::future_status::ready);
  }
  elsewhere.get();
  for (auto& each : floods) {
    for (const Batch& batch : each.get()) batch.wait();
  }
  for (std::uint64_t at = 0; at < memory.size(); at += kPage) {
    EXPECT_TRUE(
        same_bytes(bytes_of(memory).subspan(at, 100), drive_.expected(slow() + at + 2049, 100)));
  }
  EXPECT_TRUE(drive_.reads_right(segment, slow(), kMiB));
  EXPECT_TRUE(healthy.intact());
}

TEST_P(Stall, AFullDeviceQueueHoldsUpNoOtherDriveAndNoRegistration) {
  Drive healthy(guest_drive("spare-2"), Way::whole);
  const Segment segment = open_writable(drive_);
  const Buffer memory(kMiB);
  std::vector<Request> requests;
  for (std::uint64_t at = 0; at < kMiB; at += 1024) {
    requests.push_back(Read(segment, memory.data() + at, 512, slow() + at));
  }
  Batch batch;
  std::future<void> elsewhere;
  {
    const Stalled stalled(gate_);
    batch = engine_.submit(requests);
    EXPECT_FALSE(batch.done_within(300ms));
    elsewhere = std::async(std::launch::async, [&] {
      const Buffer buffer(kPage);
      const Registration registration = engine_.register_memory(buffer.data(), kPage);
      healthy.scribble(open_writable(healthy), 1, 300000).wait();
    });
    EXPECT_EQ(elsewhere.wait_for(10s), std::future_status::ready);
  }
  elsewhere.get();
  batch.wait();
  for (std::uint64_t at = 0; at < kMiB; at += 1024) {
    ASSERT_TRUE(same_bytes(bytes_of(memory).subspan(at, 512), drive_.expected(slow() + at, 512)));
  }
  EXPECT_TRUE(healthy.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, Stall,
                         ::testing::Combine(Values(Way::whole, Way::fabric), Values(512U),
                                            each_transport()),
                         describe_drive);
// A mapping cannot have partitions, but a namespace that exports it can.
INSTANTIATE_TEST_SUITE_P(Partitioned, Stall,
                         Values(std::tuple(Way::fabric_partition, 512U, std::string("uring"))),
                         describe_drive);

}  // namespace
}  // namespace headrace::test
