#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "rig.hpp"

namespace headrace::testing {
namespace {

constexpr std::uint64_t kPage = 4096;

/// `count` neighbours in the segment, which lie backwards and apart in memory.
std::vector<Transfer> neighbours(Op op, std::uint64_t offset, std::uint64_t count,
                                 std::uint64_t length, std::uint64_t stride) {
  std::vector<Transfer> transfers;
  for (std::uint64_t i = 0; i < count; ++i) {
    transfers.push_back({op, offset + i * length, length, (count - i) * stride, i % 7 == 0});
  }
  return transfers;
}

TEST_P(TransferConformance, EdgesOfSectorsSlicesAndTheSegmentAreExact) {
  const std::uint64_t size = rig().size();
  ASSERT_EQ(rig().segment().size(), size);
  for (const Op op : {Op::read, Op::write}) {
    EXPECT_TRUE(rig().run({{op, 0, size, 0, true}}));
    EXPECT_TRUE(rig().run({{op, 1, size - 2, 64, true}}));
    EXPECT_TRUE(rig().run({{op, kPage - 3, kMiB + 6, kPage - 3}}));
    EXPECT_TRUE(rig().run({{op, 0, 1, 1},
                           {op, 511, 2, 100},
                           {op, kPage - 1, 2, 200, true},
                           {op, 2 * kPage, kPage, kPage + 1},
                           {op, 4 * kPage + 512, 512, 3 * kPage},
                           {op, 6 * kPage, 10'000, 4 * kPage},
                           {op, size - 1, 1, 8 * kPage, true},
                           {op, size, 0, 9 * kPage, true}}));
  }
}

TEST_P(TransferConformance, NeighboursWithScatteredMemoryKeepTheirOwnBytes) {
  for (const Op op : {Op::read, Op::write}) {
    EXPECT_TRUE(rig().run(neighbours(op, 0, 280, kPage, kPage + 512)));
    // More pieces than one system call, or one copy on an accelerator, takes.
    EXPECT_TRUE(rig().run(neighbours(op, 512, 1200, 512, 1024)));
    EXPECT_TRUE(rig().run(neighbours(op, 5, 1500, 37, 41)));
  }
}

TEST_P(TransferConformance, RegisteredMemoryGivesTheSameBytes) {
  const Registration registration = rig().engine().register_memory(rig().memory(), kMiB);
  for (const Op op : {Op::read, Op::write}) {
    EXPECT_TRUE(rig().run({{op, 0, kPage, 0},
                           {op, 2 * kPage, 64 * kKiB, 3 * kPage},
                           {op, kMiB, 4 * kPage, kMiB - 2 * kPage},
                           {op, kMiB + 8 * kPage, kPage, kMiB + 8 * kPage}}));
  }
}

template <typename T>
T draw_below(T limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(0, limit));
}

/// Zero, whole sectors and whole pages come as often as odd numbers do.
std::uint64_t draw_size(std::uint64_t unit) {
  const auto scale = draw_below<std::uint64_t>(40);
  const std::uint64_t limit = scale == 39 ? kMiB + 64 * kKiB : scale >= 20 ? 40 * kKiB : 700;
  return (draw_below(limit) + unit - 1) / unit * unit;
}

/// Transfers that never overlap. They lie in a row in the segment and in another order in memory.
std::vector<Transfer> draw_transfers(std::uint64_t segment_bytes) {
  const auto usual_unit = *rc::gen::element(kPage, 512U, 1U);
  const auto unit = [&] { return draw_below(8) == 7 ? 1 : usual_unit; };
  const auto gap = [&] { return draw_below(2) == 0 ? 0 : draw_size(unit()); };
  const auto usual_op = *rc::gen::element(Op::read, Op::write);

  std::vector<Transfer> transfers;
  std::uint64_t offset = draw_below(segment_bytes / usual_unit) * usual_unit;
  for (int left = draw_below(48); left >= 0; --left) {
    offset = std::min(offset + gap(), segment_bytes);
    const std::uint64_t length = std::min(draw_size(unit()), segment_bytes - offset);
    const Op op = draw_below(4) == 3 ? *rc::gen::element(Op::read, Op::write) : usual_op;
    transfers.push_back({op, offset, length, 0, draw_below(3) == 2});
    offset += length;
  }

  std::mt19937 order(draw_below(1U << 16));
  if (draw_below(2) == 1) std::shuffle(transfers.begin(), transfers.end(), order);
  std::uint64_t at = 0;
  std::uint64_t spare = Rig::kMemoryBytes - segment_bytes;
  for (Transfer& transfer : transfers) {
    const std::uint64_t skipped = std::min(gap(), spare);
    spare -= skipped;
    transfer.at = at + skipped;
    at = transfer.at + transfer.length;
  }
  if (draw_below(2) == 1) std::shuffle(transfers.begin(), transfers.end(), order);
  return transfers;
}

void matches_plain_arrays(Rig& rig) {
  const auto form = static_cast<Form>(draw_below(3));
  std::vector<Transfer> transfers = draw_transfers(rig.size());
  RC_LOG() << "form " << static_cast<int>(form) << '\n';
  for (Transfer& transfer : transfers) {
    if (form == Form::vectored) {
      transfer.op = transfers.front().op;
      transfer.checksum = transfers.front().checksum;
    }
    RC_LOG() << transfer << '\n';
  }
  const auto verdict = rig.run(transfers, form);
  if (!verdict) RC_FAIL(verdict.message());
}

TEST_P(TransferConformance, RandomBatchesMatchPlainArrays) {
  // RapidCheck's public entry points take a seed only from the environment.
  rc::detail::TestParams params;
  if (std::getenv("RC_PARAMS") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    params = rc::detail::configuration().testParams;
  } else {
    const std::string& name = GetParam().name;
    params.seed = reference_crc32c(std::as_bytes(std::span(name)));
    params.maxSuccess = 30;
  }
  rc::detail::TestListenerAdapter silent;
  const auto result = rc::detail::checkTestable([&] { matches_plain_arrays(rig()); },
                                                rc::detail::TestMetadata{}, params, silent);
  // The log has the shrunk transfers. RapidCheck's own report would add every number drawn.
  rc::detail::FailureResult failure;
  ASSERT_FALSE(result.match(failure)) << "seed " << params.seed << ": " << failure.description;
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

}  // namespace
}  // namespace headrace::testing
