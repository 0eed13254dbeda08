// A drive that shrinks, vanishes, loses its target or loses power.

#include <fmt/core.h>

#include <future>

#include "vm/drive.hpp"

namespace headrace::test {
namespace {

using ::testing::Combine;
using ::testing::Values;

/// Reads, writes and discards at `offset` must all fail in this way, and no byte may arrive.
void expect_all_fail(const Segment& segment, std::uint64_t offset, Code code,
                     const std::string& text) {
  for (const std::uint64_t length : {2 * kPage, 2 * kPage - 1}) {
    const Buffer buffer(length);
    EXPECT_THAT([&] { segment.read(buffer.data(), length, offset).wait(); }, Fails(code, text));
    EXPECT_TRUE(all_zero(bytes_of(buffer)));
    EXPECT_THAT([&] { segment.write(buffer.data(), length, offset).wait(); }, Fails(code, text));
    EXPECT_THAT([&] { segment.discard(offset, length); }, Fails(code, text));
  }
}

using Shrink = DriveTest;

TEST_P(Shrink, WhatIsLeftWorksAndTheRestIsOutOfRange) {
  const auto table = [](std::uint64_t size) {
    return fmt::format("0 {} linear {} 0", size / 512, small_disk());
  };
  // An emulated namespace cannot change its size, and a mapping cannot have partitions.
  std::optional<Mapping> mapping;
  if (way() != Way::partition) mapping.emplace("shrinking", table(Drive::kDiskBytes));
  Drive drive(mapping ? mapping->node() : small_disk(), way());
  const Segment segment = open_writable(drive);

  if (mapping) mapping->replace_table(table(kMiB));
  if (drive.partition) drive.partition->resize(kMiB);
  if (drive.fabric) drive.fabric->announce_size();
  ASSERT_TRUE(eventually([&] { return engine_.open(drive.name()).size() == kMiB; }));

  expect_all_fail(segment, kMiB + kPage, Code::out_of_range, "shrunk to 1048576 bytes");
  const Buffer across(2 * kPage);
  EXPECT_THAT([&] { segment.read(across.data(), 2 * kPage, kMiB - kPage).wait(); },
              Fails(Code::out_of_range, "shrunk"));
  const std::span same = drive.expected(kMiB - kPage, 2 * kPage);
  EXPECT_THAT([&] { segment.write(same.data(), same.size(), kMiB - kPage).wait(); },
              Fails(Code::out_of_range, "shrunk"));
  EXPECT_THAT([&] { segment.discard(kMiB - kPage, 2 * kPage); },
              Fails(Code::out_of_range, "shrunk"));
  drive.scribble(segment, 5, 100000).wait();
  EXPECT_TRUE(drive.reads_right(segment, 0, kMiB));

  if (mapping) mapping->replace_table(table(Drive::kDiskBytes));
  EXPECT_TRUE(drive.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, Shrink,
                         Combine(Values(Way::whole, Way::partition, Way::fabric), Values(4096U),
                                 each_transport()),
                         describe_drive);

/// Writes and reads back a page at a time until an error comes, and returns it.
Error work_until_failure(Drive& drive, const Segment& segment, std::atomic<bool>& started) {
  for (std::uint64_t at = 0;; at = (at + kPage) % kMiB, started = true) {
    const std::span page = drive.expected(at, kPage);
    const Bytes before(page.begin(), page.end());
    if (const Result write = drive.scribble(segment, at, kPage).result(0); !write.ok()) {
      std::ranges::copy(before, page.begin());
      return *write.error;
    }
    Bytes copy(kPage);
    const Result read = segment.read(copy.data(), kPage, at).result(0);
    if (!read.ok()) return *read.error;
    EXPECT_TRUE(same_bytes(copy, page));
  }
}

using Vanish = DriveTest;

TEST_P(Vanish, RequestsFailAndWhatSucceededIsThereWhenItIsBack) {
  SpareController controller(1);
  Drive drive(controller.node(), way());
  const Segment segment = open_writable(drive);
  std::atomic<bool> started = false;
  auto worker =
      std::async(std::launch::async, [&] { return work_until_failure(drive, segment, started); });
  EXPECT_TRUE(eventually([&] { return started.load(); }));

  drive.fabric ? drive.fabric->disconnect() : controller.unplug();
  const Error error = worker.get();
  EXPECT_EQ(to_string(error.code()), "io") << error.what();
  expect_all_fail(segment, kMiB, Code::io, "is gone");
  EXPECT_THAT([&] { segment.flush(); }, Fails(Code::io));
  EXPECT_THAT([&] { open_writable(drive); }, Fails(Code::not_found));

  drive.detach();
  controller.plug_in();
  drive.attach(controller.node());
  expect_all_fail(segment, kMiB, Code::io, "is gone");
  const Segment again = open_writable(drive);
  // The one write that failed may or may not have landed.
  const Bytes stored = drive.stored();
  unsigned differing = 0;
  for (std::uint64_t at = 0; at < kMiB; at += kPage) {
    if (same_bytes(std::span(stored).subspan(at, kPage), drive.expected(at, kPage))) continue;
    ++differing;
    drive.scribble(again, at, kPage).wait();
  }
  EXPECT_LE(differing, 1);
  EXPECT_TRUE(drive.reads_right(again));
  EXPECT_TRUE(drive.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, Vanish,
                         Combine(Values(Way::whole, Way::partition, Way::fabric), Values(4096U),
                                 each_transport()),
                         describe_drive);

using Outage = DriveTest;

TEST_P(Outage, AShortOneGoesUnseen) {
  Drive drive(small_disk(), way());
  const Segment segment = open_writable(drive);
  const Buffer copy(kMiB);
  const Batch before = drive.scribble(segment, kMiB + 1, 500000);
  drive.fabric->stop_target();
  ASSERT_TRUE(eventually([&] { return drive.fabric->state() == "connecting"; }));

  const Batch write = drive.scribble(segment, kMiB + 600000, 9999);
  const Batch read = segment.read(copy.data(), kMiB, 0);
  EXPECT_THAT([&] { read.wait(100ms); }, Fails(Code::timed_out));
  EXPECT_FALSE(write.done());
  drive.fabric->start_target();

  for (const Batch* batch : {&before, &write, &read}) batch->wait();
  segment.flush();
  EXPECT_TRUE(same_bytes(bytes_of(copy), drive.expected(0, kMiB)));
  EXPECT_TRUE(drive.intact());
}

TEST_P(Outage, ALongOneFailsAndReopeningWorks) {
  Drive drive(small_disk(), way(), {.fabric_patience = 1s});
  const Segment segment = open_writable(drive);
  const std::string identity = segment.info().stable_id;
  drive.scribble(segment, 3, 100000).wait();
  segment.flush();
  drive.fabric->stop_target();

  const Buffer zeros(kMiB);
  const Batch write = segment.write(zeros.data(), kMiB / 2, 0);
  const Batch read = segment.read(zeros.data() + kMiB / 2, kMiB / 2, kMiB);
  EXPECT_THAT([&] { write.wait(); }, Fails(Code::io, drive.name()));
  EXPECT_THAT([&] { read.wait(); }, Fails(Code::io, drive.name()));
  ASSERT_TRUE(eventually([&] { return drive.fabric->state().empty(); }));
  expect_all_fail(segment, 0, Code::io, "is gone");
  EXPECT_THAT([&] { segment.flush(); }, Fails(Code::io));
  segment.close();

  drive.fabric->start_target();
  drive.reconnect();
  const Segment again = open_writable(drive);
  EXPECT_EQ(again.info().stable_id, identity);
  drive.scribble(again, kMiB, 77777).wait();
  EXPECT_TRUE(drive.reads_right(again));
  EXPECT_TRUE(drive.intact());
}

INSTANTIATE_TEST_SUITE_P(Nvme, Outage,
                         Combine(Values(Way::fabric), Values(4096U), each_transport()),
                         describe_drive);

INSTANTIATE_TEST_SUITE_P(Partitioned, Outage,
                         Values(std::tuple(Way::fabric_partition, 512U, std::string("uring"))),
                         describe_drive);

using PowerCut = DriveTest;

TEST_P(PowerCut, KeepsEverythingThatWasFlushed) {
  for (const Cache cache : {Cache::automatic, Cache::use}) {
    if (cache == Cache::use && transport() == "aio") continue;  // It declines such segments.
    const VolatileDisk disk;
    Drive drive(disk.node(), way(), {.blank = true});
    Segment segment = open_writable(drive, {.cache = cache});
    const Batch whole = drive.scribble(segment, 0, kMiB);
    const Batch partial = drive.scribble(segment, kMiB + 11, 70001);
    segment.flush();
    // That this is lost shows that the cut is real.
    segment.write(random_buffer(kPage, 1).data(), kPage, 2 * kMiB - kPage).wait();

    disk.power(false);
    whole.wait();
    partial.wait();
    segment.close();
    drive.detach();
    disk.power(true);
    drive.attach(disk.node());
    EXPECT_TRUE(drive.reads_right(engine_.open(drive.name())));
    EXPECT_TRUE(drive.intact());
  }
}

INSTANTIATE_TEST_SUITE_P(NullBlk, PowerCut,
                         Combine(Values(Way::whole, Way::partition, Way::fabric), Values(512U),
                                 each_transport()),
                         describe_drive);

}  // namespace
}  // namespace headrace::test
