#include <algorithm>
#include <future>

#include "support/volume.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

constexpr std::uint64_t kStripe = 16 * kKiB;
constexpr std::uint64_t kMemberBytes = 256 * kKiB;

/// Three files in stripes, on a transport that tests can fail and stall.
class StripedVolume : public ::testing::Test {
 protected:
  StripedVolume() { stored.store(contents); }

  std::span<const std::byte> at(std::uint64_t offset, std::uint64_t length) const {
    return std::span(contents).subspan(offset, length);
  }

  TestVolume stored{{{kMemberBytes}, {kMemberBytes}, {kMemberBytes}}, kStripe};
  Bytes contents = random_bytes(3 * kMemberBytes, 1);
  std::shared_ptr<FaultyTransport> faults = std::make_shared<FaultyTransport>(builtin_transport());
  Engine engine{{.extra_transports = {faults}}};
  Segment volume = engine.open(stored.name(), Mode::read_write, {.cache = Cache::bypass});
  Buffer memory{3 * kMemberBytes};
};

TEST_F(StripedVolume, OneRequestIsOneSliceOnEachMemberAndAllAreInFlightAtOnce) {
  faults->hold();
  const Batch batch = volume.read(memory.data(), memory.size(), 0, {.checksum = true});
  EXPECT_TRUE(faults->await_held(3));
  faults->release();
  batch.wait();
  EXPECT_EQ(faults->seen().size(), 3);
  EXPECT_TRUE(same_bytes(bytes_of(memory), contents));
  ASSERT_EQ(batch.size(), 1);
  EXPECT_EQ(batch.result(0).bytes, contents.size());
  EXPECT_EQ(batch.result(0).transport, "faulty");
  EXPECT_EQ(batch.result(0).crc32c, reference_crc32c(contents));
}

TEST_F(StripedVolume, AFailedMemberFailsOnlyTheRequestsThatTouchIt) {
  std::filesystem::resize_file(stored.image(1), 0);
  const Batch batch =
      engine.submit({Read(volume, memory.data(), kStripe, 0),
                     Read(volume, memory.data() + kStripe, 3 * kStripe, 3 * kStripe),
                     Read(volume, memory.data() + 4 * kStripe, kStripe, 8 * kStripe)});
  const std::vector<Result> results = batch.results();
  EXPECT_TRUE(results[0].ok() && results[2].ok());
  EXPECT_TRUE(same_bytes(bytes_of(memory).first(kStripe), at(0, kStripe)));
  EXPECT_TRUE(same_bytes(bytes_of(memory).subspan(4 * kStripe, kStripe), at(8 * kStripe, kStripe)));
  ASSERT_FALSE(results[1].ok());
  EXPECT_EQ(results[1].bytes, 2 * kStripe);
  EXPECT_THAT(results[1].error->what(), ::testing::HasSubstr(stored.image(1)));
}

TEST_F(StripedVolume, AWriteDoesNotGrowAMemberThatHasShrunk) {
  std::filesystem::resize_file(stored.image(1), kPage);
  EXPECT_THAT([&] { volume.write(memory.data(), memory.size(), 0).wait(); },
              Fails(Code::out_of_range, stored.image(1)));
  EXPECT_EQ(std::filesystem::file_size(stored.image(1)), kPage);
  EXPECT_TRUE(faults->seen().empty());
}

TEST_F(StripedVolume, ADeadlineThatHasPassedLosesEachByteOnce) {
  const Batch batch = volume.write(memory.data(), 5 * kStripe + 3, 100, {.deadline = 0s});
  EXPECT_EQ(outcome(batch.result(0)), "timed_out");
  EXPECT_EQ(batch.result(0).bytes, 0);
  EXPECT_TRUE(same_bytes(stored.load(), contents));
}

TEST_F(StripedVolume, RequestsAreCheckedAgainstTheWholeVolume) {
  EXPECT_EQ(volume.size(), contents.size());
  EXPECT_THAT([&] { volume.read(memory.data(), 2, contents.size() - 1).wait(); },
              Fails(Code::out_of_range, stored.name()));
  EXPECT_THAT([&] { engine.open(stored.name()).write(memory.data(), 1, 0).wait(); },
              Fails(Code::read_only));
  const Segment strict = engine.open(stored.name(), Mode::read, {.strict_alignment = true});
  EXPECT_THAT([&] { strict.read(memory.data(), kPage, 1).wait(); }, Fails(Code::misaligned));
  EXPECT_THAT([&] { volume.resize(kMiB); }, Fails(Code::unsupported));
  EXPECT_EQ(outcome(volume.read(memory.data(), 0, contents.size()).result(0)), "ok");
  EXPECT_TRUE(faults->seen().empty());
}

TEST_F(StripedVolume, OverlapIsSeenThroughAMembersOwnName) {
  const Segment second = engine.open(stored.image(1), Mode::read_write);
  const auto submit_with = [&](std::uint64_t offset) {
    engine
        .submit(
            {Write(volume, memory.data(), 2 * kStripe, 0), Write(second, memory.data(), 1, offset)})
        .wait();
  };
  EXPECT_THAT([&] { submit_with(kStripe - 1); }, Fails(Code::invalid_argument, "overlap"));
  EXPECT_TRUE(same_bytes(stored.load(), contents));
  submit_with(kStripe);
  std::fill_n(contents.begin(), 2 * kStripe, std::byte{0});
  contents[4 * kStripe] = std::byte{0};
  EXPECT_TRUE(same_bytes(stored.load(), contents));

  EXPECT_TRUE(volume.overlaps(second) && second.overlaps(volume) && volume.overlaps(volume));
  EXPECT_FALSE(volume.overlaps(engine.open(RandomFile(kPage).path)));
}

TEST_F(StripedVolume, FlushAndCloseWaitForEveryMember) {
  for (const auto end : {&Segment::flush, &Segment::close}) {
    memory = random_buffer(memory.size(), end == &Segment::flush ? 2 : 3);
    faults->hold();
    const Batch batch = volume.write(memory.data(), memory.size(), 0);
    EXPECT_TRUE(faults->await_held(3));
    auto ending = std::async(std::launch::async, end, &volume);
    EXPECT_EQ(ending.wait_for(kMoment), std::future_status::timeout);
    faults->release();
    ending.get();
    EXPECT_TRUE(same_bytes(stored.load(), bytes_of(memory)));
  }
  EXPECT_THAT([&] { volume.read(memory.data(), 1, 0).wait(); },
              Fails(Code::invalid_argument, "closed"));
}

TEST_F(StripedVolume, DiscardZeroesItsRangeOnAllMembersAndNothingElse) {
  volume.discard(kStripe + 5, 7 * kStripe + 1000);
  std::fill_n(&contents[kStripe + 5], 7 * kStripe + 1000, std::byte{0});
  EXPECT_TRUE(same_bytes(stored.load(), contents));
}

TEST_F(StripedVolume, InfoListsTheMembers) {
  const SegmentInfo info = volume.info();
  EXPECT_EQ(info.kind, SegmentKind::volume);
  EXPECT_EQ(info.stripe, kStripe);
  EXPECT_EQ(info.transport, "faulty");
  ASSERT_EQ(info.members.size(), 3);
  EXPECT_EQ(info.members[2].name, stored.image(2));
  EXPECT_EQ(info.members[2].size, kMemberBytes);
}

TEST(JoinedVolume, DiscardOnADeviceThatBeginsWithinASectorChangesNothing) {
  if (const auto why = LoopDevice::unavailable()) GTEST_SKIP() << *why;
  const TestVolume stored({{10'001}, {64 * kKiB, 512}}, 0);
  const Bytes contents = random_bytes(10'001 + 64 * kKiB, 1);
  stored.store(contents);
  const Engine engine;
  EXPECT_THAT([&] { engine.open(stored.name(), Mode::read_write).discard(0, 32 * kKiB); },
              Fails(Code::unsupported, "within a sector"));
  EXPECT_TRUE(same_bytes(stored.load(), contents));
}

}  // namespace
}  // namespace headrace::test
