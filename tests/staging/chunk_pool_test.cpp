#include "staging/chunk_pool.hpp"

#include <gtest/gtest.h>

#include "headrace/size.hpp"
#include "platform/host.hpp"

namespace headrace::detail {
namespace {

/// A pool that can grow to 28 chunks.
class Reserve : public ::testing::Test, public Waiter {
 protected:
  void poke() override { ++pokes; }

  std::vector<ChunkLease> take_all(Priority priority) {
    std::vector<ChunkLease> chunks;
    while (ChunkLease chunk = pool.try_acquire(*this, priority, std::nullopt))
      chunks.push_back(std::move(chunk));
    return chunks;
  }

  int pokes = 0;
  const std::shared_ptr<Device> device = make_host_device();
  StagingBudget budget{2 * kMiB};
  ChunkPool pool{*device, budget, [](std::span<std::byte>) {}};
};

TEST_F(Reserve, EachPriorityLeavesSomeChunksToThoseAboveIt) {
  const auto low = take_all(Priority::low);
  const auto normal = take_all(Priority::normal);
  const auto high = take_all(Priority::high);
  EXPECT_EQ(low.size(), 25);
  EXPECT_EQ(normal.size(), 2);
  EXPECT_EQ(high.size(), 1);
}

TEST_F(Reserve, LowWorkThatWaitsWithNothingGetsTheNextChunk) {
  auto high = take_all(Priority::high);
  EXPECT_TRUE(take_all(Priority::low).empty());
  high.pop_back();
  EXPECT_EQ(pokes, 1);
  EXPECT_TRUE(take_all(Priority::high).empty());
  EXPECT_EQ(take_all(Priority::low).size(), 1);
}

}  // namespace
}  // namespace headrace::detail
