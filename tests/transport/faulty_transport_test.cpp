#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/unique_fd.hpp"
#include "support/workbench.hpp"

namespace headrace::test {
namespace {

using headrace::testing::Faults;

constexpr unsigned kSlices = 32;
constexpr std::uint64_t kSliceBytes = 3 * kPage;

/// A faulty channel with a direct slice for each part of a file.
struct FaultyChannel {
  FaultyChannel(const Faults& faults, Op op) : transport(builtin_transport("posix"), faults) {
    for (unsigned i = 0; i < kSlices; ++i) {
      pieces[i] = {memory.data() + i * kSliceBytes, kSliceBytes};
      slices[i] = {&facts, op, true, i * kSliceBytes, {&pieces[i], 1}};
    }
  }

  void submit() {
    for (Slice& slice : slices) share->submit(slice);
  }
  void collect(std::size_t count = kSlices) {
    while (ended.size() < count) channel->poll(ended, std::nullopt);
  }

  RandomFile file{kSlices * kSliceBytes};
  detail::UniqueFd fd{::open(file.path.c_str(), O_RDWR | O_DIRECT | O_CLOEXEC)};
  SegmentFacts facts{.name = file.path,
                     .writable = true,
                     .direct_fd = fd.get(),
                     .alignment = kPage,
                     .memory_alignment = kPage};
  Buffer memory{kSlices * kSliceBytes};
  std::array<iovec, kSlices> pieces{};
  std::array<Slice, kSlices> slices{};
  std::vector<Slice*> ended;
  FaultyTransport transport;
  std::unique_ptr<Channel> channel = transport.open_channel({kSlices});
  std::unique_ptr<SubBatch> share = channel->allocate();
};

TEST(FaultyTransport, AShortSliceMovesExactlyTheBytesThatItReports) {
  for (const Op op : {Op::read, Op::write}) {
    FaultyChannel faulty({.short_chance = 1}, op);
    faulty.submit();
    faulty.collect();
    const bool read = op == Op::read;
    const Bytes zeros(faulty.memory.size());
    const Bytes& source = read ? faulty.file.contents : zeros;
    Bytes expected = read ? zeros : faulty.file.contents;
    unsigned within_a_sector = 0;
    for (const Slice& slice : faulty.slices) {
      ASSERT_GT(slice.result, 0);
      ASSERT_LT(slice.result, kSliceBytes);
      std::memcpy(&expected[slice.offset], &source[slice.offset], slice.result);
      within_a_sector += slice.result % kPage != 0 ? 1 : 0;
    }
    Bytes stored = read_file(faulty.file.path);
    EXPECT_TRUE(same_bytes(read ? bytes_of(faulty.memory) : stored, expected));
    EXPECT_GT(within_a_sector, 0U);
    EXPECT_LT(within_a_sector, kSlices);
  }
}

TEST(FaultyTransport, TheSeedDecidesTheFaults) {
  const auto results = [](std::uint64_t seed) {
    FaultyChannel faulty({.seed = seed, .short_chance = 0.5, .retry_chance = 0.3}, Op::read);
    faulty.submit();
    faulty.collect();
    std::vector<std::int64_t> all;
    for (const Slice& slice : faulty.slices) all.push_back(slice.result);
    return all;
  };
  EXPECT_THAT(results(1), ::testing::IsSupersetOf({-EINTR, -EAGAIN}));
  EXPECT_EQ(results(1), results(1));
  EXPECT_NE(results(1), results(2));
}

TEST(FaultyTransport, ALateSliceHasNotStartedAndCanBeCanceled) {
  FaultyChannel faulty({.late_chance = 1, .max_delay = 100h}, Op::read);
  faulty.submit();
  faulty.channel->poll(faulty.ended, kMoment);
  EXPECT_TRUE(faulty.ended.empty());
  faulty.share->cancel();
  faulty.collect();
  for (const Slice& slice : faulty.slices) EXPECT_EQ(slice.result, -ECANCELED);
  EXPECT_TRUE(all_zero(bytes_of(faulty.memory)));
}

TEST(FaultyTransport, OnlyTheChosenRangeFailsOrIsHeld) {
  FaultyChannel faulty({}, Op::read);
  faulty.transport.hold({0, 1});
  faulty.transport.fail(ENODATA, {2 * kSliceBytes - 1, 2});
  faulty.submit();
  faulty.collect(kSlices - 1);
  EXPECT_TRUE(all_zero(bytes_of(faulty.memory).first(3 * kSliceBytes)));
  faulty.share->cancel();
  faulty.transport.release();
  faulty.collect();
  EXPECT_EQ(faulty.ended.back(), faulty.slices.data());
  for (unsigned i = 0; i < kSlices; ++i) {
    EXPECT_EQ(faulty.slices[i].result, i == 1 || i == 2 ? -ENODATA : std::int64_t{kSliceBytes});
  }
}

TEST(FaultyTransport, ReorderedSlicesComeBackInAnotherOrderThanTheyEnded) {
  FaultyChannel faulty({.reorder_chance = 0.5}, Op::read);
  // Failed slices end at once, in the order of submission.
  faulty.transport.fail(EIO);
  faulty.submit();
  faulty.collect();
  EXPECT_FALSE(std::is_sorted(faulty.ended.begin(), faulty.ended.end()));
}

TEST(TestKit, TheReferenceCrcGivesThePublishedCheckValue) {
  EXPECT_EQ(reference_crc32c(std::as_bytes(std::span("123456789", 9))), 0xe3069283U);
}

TEST(TestKit, SameBytesNamesTheFirstDifference) {
  Bytes changed(10);
  changed[7] = changed[9] = std::byte{1};
  EXPECT_STREQ(same_bytes(changed, Bytes(10)).message(), "byte 7 is 1, not 0; 2 of 10 differ");
  EXPECT_FALSE(same_bytes(Bytes(9), Bytes(10)));
}

}  // namespace
}  // namespace headrace::test
