#include "platform/rows.hpp"

#include <gtest/gtest.h>

#include <random>

namespace headrace::detail {
namespace {

constexpr std::uint32_t kLength = 4096;

/// Pieces that follow each other in the chunk, at these multiples of their length in memory.
class RowsOfPieces : public ::testing::Test {
 protected:
  std::vector<CopyPiece> at(const std::vector<std::size_t>& slots) {
    std::vector<CopyPiece> pieces;
    pieces.reserve(slots.size());
    for (const std::size_t slot : slots) {
      pieces.push_back(
          {&memory_[slot * kLength], static_cast<std::uint32_t>(pieces.size() * kLength), kLength});
    }
    return pieces;
  }

  std::vector<std::byte> memory_ = std::vector<std::byte>(std::size_t{32} * kLength);
};

TEST_F(RowsOfPieces, EachPageOfALayeredPoolIsOneGroup) {
  const std::vector<CopyPiece> pieces = at({3, 11, 19, 27, 1, 9, 17, 25});
  const std::vector<Rows> groups = as_rows(pieces, 2);
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[1].first.memory, pieces[4].memory);
  EXPECT_EQ(groups[1].count, 4);
  EXPECT_EQ(groups[1].pitch, 8 * kLength);
  EXPECT_TRUE(as_rows(pieces, 1).empty());
}

TEST_F(RowsOfPieces, GroupsSpellOutExactlyThePieces) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::vector<std::size_t> slots(8);
    for (std::size_t& slot : slots) slot = random() % 6;
    std::vector<CopyPiece> pieces = at(slots);
    pieces[random() % pieces.size()].length -= 1;

    auto next = pieces.begin();
    for (const Rows& rows : as_rows(pieces, pieces.size())) {
      ASSERT_TRUE(rows.count == 1 || rows.pitch >= rows.first.length);
      for (std::size_t row = 0; row < rows.count; ++row, ++next) {
        ASSERT_EQ(next->memory, rows.first.memory + row * rows.pitch);
        ASSERT_EQ(next->chunk_offset, rows.first.chunk_offset + row * rows.first.length);
        ASSERT_EQ(next->length, rows.first.length);
      }
    }
    ASSERT_EQ(next, pieces.end());
  }
}

}  // namespace
}  // namespace headrace::detail
