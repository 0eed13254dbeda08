#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <thread>

#include "headrace/buffer.hpp"
#include "rig.hpp"

namespace headrace::testing {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kDepth = 32;
constexpr std::size_t kPiece = 4096;
constexpr std::size_t kSliceBytes = 2 * kPiece;
constexpr std::byte kFill{0xa5};

/// A channel and `kDepth` slices of two pieces each. Memory and segment have one layout.
class Driver {
 public:
  Driver(Rig& rig, bool single_thread)
      : rig_(rig),
        facts_(rig.facts()),
        channel_(rig.transport().open_channel({kDepth, single_thread})) {
    std::memset(buffer_.data(), static_cast<int>(kFill), buffer_.size());
  }
  ~Driver() { channel_->forget(facts_); }

  Channel& channel() { return *channel_; }
  SegmentFacts& facts() { return facts_; }

  Slice& prepare(unsigned index, Op op) {
    std::byte* const memory = buffer_.data() + index * kSliceBytes;
    pieces_[index] = {iovec{memory, kPiece}, iovec{memory + kPiece, kPiece}};
    slices_[index] = {&facts_, op, facts_.direct_fd >= 0, base_ + index * kSliceBytes,
                      pieces_[index]};
    return slices_[index];
  }

  /// Polls until `count` slices are back, and checks that none comes twice.
  void collect(std::size_t count) {
    std::vector<Slice*> ended{nullptr};
    while (ended.size() <= count) channel_->poll(ended, std::nullopt);
    channel_->poll(ended, 0ns);
    EXPECT_EQ(ended.front(), nullptr) << "poll must append";
    EXPECT_EQ(ended.size(), count + 1);
    std::sort(ended.begin(), ended.end(), std::less<>());
    EXPECT_EQ(std::adjacent_find(ended.begin(), ended.end()), ended.end());
  }

  /// Moves all of the slices through two sub-batches, and cancels the second if asked.
  void round(Op op, bool cancel_odd_slices = false) {
    const std::array shares = {channel_->allocate(), channel_->allocate()};
    for (unsigned i = 0; i < kDepth; ++i) shares[i % 2]->submit(prepare(i, op));
    if (cancel_odd_slices) shares[1]->cancel();
    collect(kDepth);
    const Bytes stored = rig_.medium().load();
    for (unsigned i = 0; i < kDepth; ++i) {
      const std::int64_t result = slices_[i].result;
      const bool canceled = cancel_odd_slices && i % 2 == 1 && result == -ECANCELED;
      if (canceled || result == -EINTR || result == -EAGAIN) continue;
      ASSERT_GT(result, 0) << "slice " << i;
      ASSERT_LE(result, kSliceBytes) << "slice " << i;
      const auto moved = static_cast<std::size_t>(result);
      EXPECT_TRUE(same_bytes({buffer_.data() + i * kSliceBytes, moved},
                             std::span(stored).subspan(i * kSliceBytes, moved)))
          << "slice " << i;
    }
  }

 private:
  Rig& rig_;
  SegmentFacts facts_;
  std::uint64_t base_ = SegmentName::parse(rig_.medium().name).offset;
  Buffer buffer_{kDepth * kSliceBytes};
  std::array<std::array<iovec, 2>, kDepth> pieces_{};
  std::array<Slice, kDepth> slices_{};
  std::unique_ptr<Channel> channel_;
};

TEST_P(ChannelConformance, EachSliceOfAFullChannelComesBackOnceWithItsBytes) {
  for (const bool single_thread : {false, true}) {
    Driver driver(rig(), single_thread);
    for (const Op op : {single_thread ? Op::write : Op::read, Op::write, Op::read})
      driver.round(op);
  }
}

TEST_P(ChannelConformance, ThreadsMayTakeTurns) {
  Driver driver(rig(), false);
  for (const Op op : {Op::write, Op::read}) std::thread([&] { driver.round(op); }).join();
  driver.round(Op::read);
}

TEST_P(ChannelConformance, CancelLosesNoSliceAndSparesOtherSubBatches) {
  Driver driver(rig(), false);
  driver.channel().allocate()->cancel();
  driver.round(Op::read, true);
  driver.round(Op::write, true);
  driver.round(Op::read);
}

TEST_P(ChannelConformance, AFailureIsANegatedErrnoAndTheChannelGoesOn) {
  Driver driver(rig(), false);
  SegmentFacts closed = driver.facts();
  closed.direct_fd = closed.buffered_fd = 1 << 30;
  Slice& slice = driver.prepare(0, Op::read);
  slice.segment = &closed;
  do {
    const auto share = driver.channel().allocate();
    share->submit(slice);
    driver.collect(1);
  } while (slice.result == -EINTR || slice.result == -EAGAIN);
  EXPECT_EQ(slice.result, -EBADF);
  driver.channel().forget(closed);
  driver.round(Op::read);
}

TEST_P(ChannelConformance, PollOfAnEmptyChannelSleepsUntilItsTimeout) {
  for (const bool single_thread : {false, true}) {
    Driver driver(rig(), single_thread);
    std::vector<Slice*> ended;
    driver.channel().poll(ended, 0ns);
    // It may return early now and then, but not so often that an idle engine would spin.
    int polls = 0;
    const auto end = std::chrono::steady_clock::now() + 20ms;
    for (; std::chrono::steady_clock::now() < end; ++polls) driver.channel().poll(ended, 10ms);
    EXPECT_LT(polls, 20);
    EXPECT_TRUE(ended.empty());
  }
}

TEST_P(ChannelConformance, WakeEndsTheCurrentOrTheNextPoll) {
  for (const bool single_thread : {false, true}) {
    Driver driver(rig(), single_thread);
    std::vector<Slice*> ended;
    driver.channel().wake();
    driver.channel().poll(ended, std::nullopt);

    // Each wake races with the start of a poll. A lost one would leave both threads waiting.
    constexpr int kRounds = 200;
    std::atomic<int> asked = 0;
    std::atomic<int> answered = 0;
    const std::jthread waker([&] {
      for (int round = 1; round <= kRounds; ++round) {
        while (asked < round) std::this_thread::sleep_for(10us);
        answered = round;
        driver.channel().wake();
      }
    });
    while (++asked <= kRounds) {
      while (answered < asked) driver.channel().poll(ended, std::nullopt);
    }
    EXPECT_TRUE(ended.empty());
  }
}

}  // namespace
}  // namespace headrace::testing
